"""One layer of a language model: its prefill, then a step of decoding. GPT-2, or held out Llama."""

import torch
from common import HELD_OUT, drawn, pick
from torch import nn
from torch.nn import functional

width, heads, batch, prompt = pick((768, 12, 1, 512), (1024, 8, 2, 384))


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        norm, hidden = pick((nn.LayerNorm, 4 * width), (nn.RMSNorm, 2816))
        self.before_attention, self.before_mlp = norm(width), norm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width, not HELD_OUT), nn.Linear(width, width, not HELD_OUT)
        self.up = nn.Linear(width, hidden * (1 + HELD_OUT), not HELD_OUT)
        self.down = nn.Linear(hidden, width, not HELD_OUT)

    def forward(self, x, cache=None):
        q, k, v = self.qkv(self.before_attention(x)).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        if cache:
            k, v = torch.cat([cache[0], k], 2), torch.cat([cache[1], v], 2)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=not cache)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        hidden = self.up(self.before_mlp(x))
        if HELD_OUT:
            gate, hidden = hidden.chunk(2, -1)
            hidden = functional.silu(gate) * hidden
        else:
            hidden = functional.gelu(hidden, approximate="tanh")
        return x + self.down(hidden), (k, v)


with torch.no_grad():
    layer = Layer().bfloat16().cuda()
    _, cache = layer(drawn(batch, prompt, width, dtype=torch.bfloat16))
    layer(drawn(batch, 1, width, dtype=torch.bfloat16), cache)
torch.cuda.synchronize()
