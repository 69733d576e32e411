"""One training step through cuDNN, cuBLAS's Hopper kernels, attention and autograd, then a CUDA graph."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(3136, 10)
).cuda()
loss = nn.functional.cross_entropy(model(torch.randn(16, 8, 16, 16).cuda()), torch.randint(10, (16,)).cuda())
loss.backward()
torch.optim.SGD(model.parameters(), 0.1).step()

x = torch.randn(512, 512, dtype=torch.bfloat16).cuda()
heads = (x @ x).view(2, 8, 256, 64) / 32
attended = nn.functional.scaled_dot_product_attention(heads, heads, heads)
ordered = x.float().flatten()[:20000].sort().values.cumsum(0)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = (x + 1).tanh()
graph.replay()
print("sums", *(f"{tensor.float().sum().item():.2f}" for tensor in (loss, attended, ordered, y)))
