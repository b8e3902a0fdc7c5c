import numpy as np
import pytest

CHOICES = {
    "architecture": ["tcn-resgru", "cnn-gru", "gru", "lstm", "rnn", "linear"],
    "tcn_lists": ["dilations"],
    "attention": ["se", "none"],
    "attention_after": ["resgru1", "merge", "resgru2"],
    "without": ["tcn", "resgru1", "resgru2"],
}
VARIANTS = [{option: value} for option, values in CHOICES.items() for value in values]


def test_resgru_follows_the_papers_equations():
    import torch

    from noctule.export.track_filter.layers import ResGru

    layer, x = ResGru(3, 4), torch.randn(2, 7, 3, generator=torch.manual_seed(0))
    gates = torch.cat([layer.state_gates.weight, layer.input_gates.weight], 1)
    candidate = torch.cat([layer.state_candidate.weight, layer.input_candidate.weight], 1)
    h = torch.zeros(2, 4)
    for step in range(7):
        z, r = torch.sigmoid(torch.cat([h, x[:, step]], 1) @ gates.T + layer.input_gates.bias).split(4, 1)
        proposal = torch.tanh(torch.cat([r * h, x[:, step]], 1) @ candidate.T + layer.input_candidate.bias)
        h = (1 - z) * h + z * proposal + h
        torch.testing.assert_close(layer(x)[:, step], h)


@pytest.mark.parametrize("dilation", [1, 2, 4, 32])
def test_the_convolution_equals_pytorchs_padded_one(dilation):
    import torch

    from noctule.export.track_filter.layers import CausalConvolution

    layer, x = CausalConvolution(3, 5, dilation, 7), torch.randn(2, 7, 3, generator=torch.manual_seed(0))
    live = layer.taps.weight.unflatten(1, (-1, 3)).permute(0, 2, 1)
    kernel = torch.cat([live, torch.ones(5, 3, 3 - live.shape[2])], 2).flip(2)  # dead taps may hold anything
    padded = torch.nn.functional.pad(x.transpose(1, 2), (2 * dilation, 0))
    expected = torch.conv1d(padded, kernel, layer.taps.bias, dilation=dilation).relu().transpose(1, 2)
    torch.testing.assert_close(layer(x), expected)


def test_attention_equals_pytorchs():
    import torch

    from noctule.export.track_filter.layers import Attention

    x = torch.randn(2, 7, 8, generator=torch.manual_seed(0))
    ours, theirs = Attention(8, 2), torch.nn.MultiheadAttention(8, 2, batch_first=True)
    theirs.in_proj_weight, theirs.in_proj_bias, theirs.out_proj = ours.project.weight, ours.project.bias, ours.merge
    torch.testing.assert_close(ours(x), x + theirs(x, x, x)[0])


def test_each_baseline_and_ablation_is_its_own_network_and_learns():
    import torch

    from noctule.export.models import make_recipe
    from noctule.export.models.tcn_resgru_mha import loss
    from noctule.export.recipe import Job

    layouts = set()
    for options in VARIANTS:
        torch.manual_seed(0)
        recipe = make_recipe(Job("tcn-resgru-mha", {"scenes": 2, **options}))
        network = recipe.network()
        loss(network, *map(torch.as_tensor, recipe.epoch(0))).backward()
        assert all(np.isfinite(weight.grad.numpy()).all() for weight in network.parameters())
        layouts.add(repr(network))
    assert len(layouts) == len(VARIANTS)


def test_the_shipped_network_beats_the_paper_on_new_tracks():
    from noctule.edge.inference.model import load_model
    from noctule.export.models import make_recipe
    from noctule.export.recipe import Job
    from noctule.export.track_filter.windows import paper_metrics
    from noctule.export.training import TEST

    recipe, model = make_recipe(Job("tcn-resgru-mha", {"scenes": 1000}, seed=7000)), load_model("tcn-resgru-mha")
    windows = recipe.windows(recipe.tracks(TEST), stride=recipe.options.window)
    assert paper_metrics(windows.errors_m(model))["distance_m"] < 150
    assert recipe.score(model) < recipe.default_error_m() < 200
