"""The blocks of TCN-ResGRU-MHA. Each maps (batch, steps, width) to (batch, steps, width)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

KERNEL = 3
SQUEEZE = 4


class CausalConvolution(nn.Module):
    """Equation 25, as one product over those taps that reach into the window and not just its padding."""

    def __init__(self, width_in: int, width: int, dilation: int, steps: int) -> None:
        super().__init__()
        self.delays = [tap * dilation for tap in range(1, KERNEL) if tap * dilation < steps]
        self.taps = nn.Linear(width_in * (1 + len(self.delays)), width)
        nn.init.kaiming_normal_(self.taps.weight)

    def forward(self, x: Tensor) -> Tensor:
        delayed = [nn.functional.pad(x[:, :-delay], (0, 0, delay, 0)) for delay in self.delays]
        return torch.relu(self.taps(torch.cat([x, *delayed], dim=2)))


class TemporalBlock(nn.Module):
    def __init__(self, width_in: int, width: int, dilation: int, steps: int) -> None:
        super().__init__()
        self.first = CausalConvolution(width_in, width, dilation, steps)
        self.second = CausalConvolution(width, width, dilation, steps)
        self.shortcut = nn.Identity() if width_in == width else nn.Linear(width_in, width)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.second(self.first(x)), self.shortcut(x))


def tcn(width_in: int, widths: Sequence[int], dilations: Sequence[int], steps: int) -> nn.Module:
    shapes = zip((width_in, *widths), widths, dilations, strict=False)
    return nn.Sequential(*(TemporalBlock(*shape, steps) for shape in shapes))


class ResGru(nn.Module):
    """Equations 26 to 30. The state can double at each step, so it suits short windows only."""

    def __init__(self, width_in: int, width: int) -> None:
        super().__init__()
        self.input_gates, self.input_candidate = nn.Linear(width_in, 2 * width), nn.Linear(width_in, width)
        self.state_gates = nn.Linear(width, 2 * width, bias=False)
        self.state_candidate = nn.Linear(width, width, bias=False)
        # With the update gate mostly open, the state starts out growing slowly.
        nn.init.constant_(self.input_gates.bias[:width], 2.0)

    def forward(self, x: Tensor) -> Tensor:
        gates, candidates = self.input_gates(x).unbind(1), self.input_candidate(x).unbind(1)
        states = [torch.sigmoid(gates[0]).chunk(2, dim=1)[0] * torch.tanh(candidates[0])]
        for gate, candidate in zip(gates[1:], candidates[1:], strict=True):
            state = states[-1]
            update, reset = torch.sigmoid(gate + self.state_gates(state)).chunk(2, dim=1)
            proposal = torch.tanh(candidate + self.state_candidate(reset * state))
            states.append(state + update * (proposal - state) + state)
        return torch.stack(states, dim=1)


class Attention(nn.Module):
    """Equations 31 to 36, unmasked as in the paper, added to its input. The newest step has no future to see."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x).unflatten(2, (3 * self.heads, -1)).transpose(1, 2).chunk(3, dim=1)
        weights = torch.softmax(query @ key.transpose(2, 3) / math.sqrt(query.shape[3]), dim=3)
        return torch.add(x, self.merge((weights @ value).transpose(1, 2).flatten(2)))


class SqueezeExcitation(nn.Module):
    """The paper's cheaper stand-in for attention: the window's mean decides each channel's weight."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(1, width // SQUEEZE)
        self.weigh = nn.Sequential(nn.Linear(width, narrow), nn.ReLU(), nn.Linear(narrow, width), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return torch.mul(x, self.weigh(x.mean(dim=1, keepdim=True)))


class Recurrent(nn.Module):
    """One of PyTorch's recurrent layers, without its final state."""

    def __init__(self, kind: type[nn.RNN | nn.LSTM | nn.GRU], width_in: int, width: int) -> None:
        super().__init__()
        self.layer = kind(width_in, width, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.layer(x)[0]
        return outputs
