"""A training step: a transformer layer with AdamW, or held out a classifier with momentum."""

import torch
from common import HELD_OUT, drawn
from torch import nn

if HELD_OUT:
    layers = [nn.Linear(784, 1536), nn.BatchNorm1d(1536), nn.ReLU(), nn.Dropout(0.1), nn.Linear(1536, 640)]
    model = nn.Sequential(*layers, nn.LayerNorm(640), nn.GELU(), nn.Linear(640, 100)).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4)
    inputs, targets, loss = drawn(768, 784), torch.randint(100, (768,)).cuda(), nn.CrossEntropyLoss()
else:
    model = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True).cuda()
    optimiser = torch.optim.AdamW(model.parameters())
    inputs, targets, loss = drawn(8, 128, 256), drawn(8, 128, 256), nn.MSELoss()
with torch.autocast("cuda", torch.bfloat16):
    error = loss(model(inputs), targets)
error.backward()
optimiser.step()
torch.cuda.synchronize()
