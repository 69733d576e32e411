"""Inference in a convolutional network: ResNet-18 at batch 4, or held out a small VGG in fp16."""

import torch
import torchvision
from common import HELD_OUT, drawn

if HELD_OUT:
    layers = torchvision.models.vgg.make_layers([32, "M", 64, 128, "M", 256, 256, "M", 384], batch_norm=True)
    network = layers.half().to(memory_format=torch.channels_last)
    images = torch.randn(6, 3, 96, 96).half().contiguous(memory_format=torch.channels_last).cuda()
else:
    network, images = torchvision.models.resnet18(), drawn(4, 3, 224, 224)
with torch.no_grad():
    network.eval().cuda()(images)
torch.cuda.synchronize()
