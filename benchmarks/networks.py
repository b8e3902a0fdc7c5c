"""TCN-ResGRU-MHA beside its paper, its baselines and the classical filters, and what its export costs."""

import tempfile
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from benchmarks.harness import RECORDINGS, duration, race, table
from noctule.edge.inference.bundle import open_bundle, shipped_bundles
from noctule.edge.inference.model import load_model
from noctule.edge.inference.refiner import Refiner
from noctule.edge.inference.runtimes import import_onnxruntime
from noctule.edge.inference.settings import InferenceSettings, Precision, RefinerSettings
from noctule.edge.sim import points, surveillance
from noctule.edge.tracking.filter import TargetFilter
from noctule.edge.tracking.presets import PRESETS
from noctule.edge.tracking.settings import TrackerSettings
from noctule.edge.tracking.tracker import Tracker
from noctule.edge.tracks import TrackTable
from noctule.export.track_filter import scenes
from noctule.export.track_filter.windows import FILTERED, MEASURED, TRUTH, paper_metrics
from noctule.firmware_bridge.recordings import read_capture
from noctule.firmware_bridge.settings import SensorSettings

SEED = 50_000  # used for nothing else
RUNTIMES = ("litert", "onnxruntime")
BUDGET = {"epochs": 6, "decay_epochs": 1, "decay": 0.6}
VARIANTS = {
    "TCN-ResGRU-MHA": {},
    "[32, 16, 8, 4] read as dilations": {"tcn_lists": "dilations"},
    "Squeeze-Excitation for MHA": {"attention": "se"},
    "No MHA": {"attention": "none"},
    "MHA after ResGRU1 (B)": {"attention_after": "resgru1"},
    "MHA after the merge (C)": {"attention_after": "merge"},
    "MHA after ResGRU2 (D)": {"attention_after": "resgru2"},
    "No TCN-ResGRU": {"without": "tcn"},
    "No ResGRU1": {"without": "resgru1"},
    "No ResGRU2": {"without": "resgru2"},
    "CNN-GRU": {"architecture": "cnn-gru"},
    "GRU": {"architecture": "gru"},
    "LSTM": {"architecture": "lstm"},
    "RNN": {"architecture": "rnn"},
    "A linear map of the features": {"architecture": "linear"},
}
PAPER_M = [165.3, "", "", 172.3, 408.5, 294.2, 1020.1, 343.6, 1350.0, 216.8, 203.2, 217.3, 206.7, 289.5, ""]
EXACT_RADAR = {"range_sigma_m": 20.0, "azimuth_sigma_deg": 0.04}
NOISY_RADAR = {"range_sigma_m": 300.0, "azimuth_sigma_deg": 0.6}
REAL_RADAR = SensorSettings(rate_hz=1 / 0.055)
ON, ORIGIN = RefinerSettings(enabled=True), np.zeros(3)


def report():
    import torch

    torch.set_num_threads(1)
    return "\n\n".join(["# Learned track filters and their export", windows(), on_the_node(), exports(), speed()])


def windows():
    import torch

    from noctule.export.exporting import original_model
    from noctule.export.models import make_recipe
    from noctule.export.recipe import Job

    plain = make_recipe(Job("tcn-resgru-mha"))
    test = plain.windows(scenes.aircraft(4000, SEED, plain.radar), stride=7)

    def row(name, paper_m, errors_m, cpu_s=""):
        metrics = paper_metrics(errors_m)
        figures = (
            metrics["distance_m"],
            metrics["mae_m"],
            metrics["rmse_m"],
            paper_metrics(errors_m[:, -1])["distance_m"],
        )
        return [name, paper_m, *(f"{figure:.1f}" for figure in figures), cpu_s]

    shipped = load_model("tcn-resgru-mha")
    training = shipped.manifest.origin["training"]
    rows = [
        row("Raw plots", "", test.rows[..., MEASURED] - test.rows[..., TRUTH]),
        row("Least squares through the window (the second fit)", "", test.errors_m(second_fit)),
        row(f"**Shipped** ({training['epochs']} epochs)", PAPER_M[0], test.errors_m(shipped), training["cpu_s"]),
    ]
    for (name, options), paper_m in zip(VARIANTS.items(), PAPER_M, strict=True):
        torch.manual_seed(0)
        recipe = make_recipe(Job("tcn-resgru-mha", BUDGET | options))
        network = recipe.network()
        cpu_s = recipe.fit(network, None)["cpu_s"]
        rows.append(row(name, paper_m, test.errors_m(original_model(recipe, network)), cpu_s))
    header = ["Model", "Paper's distance", "Distance", "MAE", "RMSE", "Newest plot only", "Training, CPU s"]
    return f"""## Scored as the paper does

Simulated: {len(test.rows):,} windows of seven plots, from 4,000 new aircraft of the paper's scene at ±100 km. Errors
are in metres, over all seven outputs, six of which see later plots. The target is a distance of 165.3 m or less.

The rows below the shipped model have equal budgets: {BUDGET["epochs"]} epochs of {len(plain.epoch(0)[0]):,} fresh
windows, the same schedule and one seed, so a metre means little. All get Noctule's features, which include
least-squares residuals. That, and not the architecture, is why they are so much closer together than in the paper.

{table(header, rows)}"""


def second_fit(window):
    residuals = window[..., 2:4]
    sizes = np.linalg.norm(residuals, axis=-1, keepdims=True) / 4 + 1e-9
    return {"correction": -residuals * np.sinh(sizes) / sizes}  # undoes the features' compression


def on_the_node():
    rows = [
        stage_row("Aircraft, `--preset surveillance`", "plots", aircraft(PRESETS["surveillance"]["filter"]), np.inf),
        stage_row("Aircraft, default filter", "plots", aircraft({}), np.inf),
        stage_row("The same, a radar five times as exact", "plots", aircraft({}, **EXACT_RADAR), np.inf),
        stage_row("The same, a radar three times as noisy", "plots", aircraft({}, **NOISY_RADAR), np.inf),
        stage_row("People, mmWave", "points", (scenes.hall(SEED + n, TrackerSettings()) for n in range(20)), 0.5),
        stage_row("Cars from a drone, mmWave", "points", map(road, range(SEED, SEED + 4)), 3.0),
    ]
    header = ["Scene", "Measured", "Filter", "With the stage", "Change", "Refined", "Unfamiliar", "Outdone"]
    return f"""## As a stage of the node

Simulated and causal, from each track's first report. Mean level distance from truth in metres, wherever a track has a
measurement. The last three columns say what became of the full windows. Each aircraft has a new stage, which must find
out for itself whether it beats the filter.

{table(header, rows)}

{real_capture()}"""


def aircraft(filter_settings, **radar):
    scene = surveillance.simulate(300, SEED + 1, **radar)
    for ranges_m, azimuths_deg, truth_m in zip(scene.range_m, scene.azimuth_deg, scene.truth_m, strict=True):
        track = TargetFilter(**filter_settings)
        scans = zip(scene.t, ranges_m, np.radians(azimuths_deg), truth_m, strict=True)
        yield [scenes.Sighting(t, track.update_plot(t, r, a), ORIGIN, true[None]) for t, r, a, true in scans]


def road(seed):
    tracker = Tracker()
    for t, frame, truth, pose in points.cars(60, seed):
        truth_m = np.reshape(list(truth.values()), (-1, 3))[:, :2]
        yield scenes.Sighting(t, tracker.update(t, frame.points, pose), pose.position_m, truth_m)


def stage_row(name, kind, runs, same_target_m):
    before, after, counts = [], [], np.zeros(3)
    for sightings in map(list, runs):
        refiner = Refiner(ON, kind)
        before += scenes.follow(sightings, same_target_m)
        refined = (each._replace(table=refiner.step(each.t, each.table, each.sensor_m)) for each in sightings)
        after += scenes.follow(refined, same_target_m)
        counts += refiner.health.refined, refiner.health.unfamiliar, refiner.health.outdone
    errors_m = [
        np.linalg.norm(rows[:, columns] - rows[:, TRUTH], axis=1).mean()
        for rows, columns in zip(map(np.vstack, (before, before, after)), (MEASURED, FILTERED, FILTERED), strict=True)
    ]
    change = f"{errors_m[2] / errors_m[1] - 1:+.1%}"
    return [name, *(f"{error:.4g}" for error in errors_m), change, *(f"{n / counts.sum():.0%}" for n in counts)]


def real_capture():
    """It has no truth, so each estimate is carried on at the filter's velocity to the track's next measurement."""
    folder = RECORDINGS / "radar/iwr6843-people-tracking"
    frames = [frame for n in range(113, 119) for _, frame in read_capture(folder / f"pHistBytes_{n}.bin", REAL_RADAR)]
    tracker, refiner, expected, misses_m = Tracker(), Refiner(ON, "points"), {}, []
    for frame in frames:
        t = frame.number / REAL_RADAR.rate_hz
        plain = tracker.update(t, frame.points)
        misses_m += [
            np.linalg.norm(expected[key] - measured_m[:2], axis=1)
            for key, measured_m in zip(plain.ids, plain.measured_m, strict=True)
            if key in expected
        ]
        states = np.stack([plain.states, refiner.step(t, plain, ORIGIN).states], axis=1)
        expected = dict(zip(plain.ids, states[..., :2] + states[..., 3:5] / REAL_RADAR.rate_hz, strict=True))
    (before_m, after_m), health = np.nanmean(misses_m, axis=0), refiner.health
    return f"""A real IWR6843 capture of people ({len(frames)} frames) has no truth. There the next measurement falls
{before_m:.4f} m from the filter's estimate, carried on, and {after_m:.4f} m from the stage's. Of its windows,
{health.refined} were refined, {health.unfamiliar} unfamiliar and {health.outdone} outdone."""


def exports():
    from noctule.export.exporting import export_bundle, original_model
    from noctule.export.runs import load_trained

    trained, faithful = load_trained("tcn-resgru-mha"), []
    for name in shipped_bundles():
        inputs, expected = open_bundle(name).reference()
        if name == trained.recipe.job.model:
            inputs = trained.recipe.examples()
            expected = original_model(trained.recipe, trained.network)(**inputs)
        answers = [load_model(name, settings=InferenceSettings(runtime=runtime))(**inputs) for runtime in RUNTIMES]
        gaps = [max(np.abs(answer[key] - expected[key]).max() for key in expected) for answer in answers]
        faithful.append([name, len(next(iter(inputs.values()))), *(f"{gap:.1e}" for gap in gaps)])
    with tempfile.TemporaryDirectory() as folder:
        result = export_bundle(trained.recipe, trained.network, Path(folder), precisions=get_args(Precision))
    return f"""## Export

The largest difference of any float32 output from PyTorch's, on training-like windows or on the bundle's reference
rows. The target is 1e-5.

{table(["Bundle", "Rows", *RUNTIMES], faithful)}

`noctule export tcn-resgru-mha --precision all`:

```
{result}
```"""


def speed():
    rows = []
    for runtime in RUNTIMES:
        settings = InferenceSettings(runtime=runtime)
        model = load_model("tcn-resgru-mha", settings=settings)
        window = open_bundle("tcn-resgru-mha").reference()[0]["window"][:1].copy()
        model.inputs["window"][:] = window
        times = race(
            {
                "bare": (bare_litert if runtime == "litert" else bare_onnx)(window),
                "run": partial(model.run, 1),
                "call": partial(model, window=window),
                **{count: partial(model.run, count) for count in (5, 50)},
                **{f"stage {count}": stage(settings, count) for count in (1, 5, 50)},
            }
        )
        ratios = {key: f" ({times[key] / times['bare']:.2f}x)" for key in ("run", "call")}
        rows.append([runtime, *(duration(seconds) + ratios.get(key, "") for key, seconds in times.items())])
    header = [
        "Runtime",
        "Bare",
        "`run(1)`",
        "`model(window=...)`",
        "`run(5)`",
        "`run(50)`",
        "Stage: 1 track",
        "5",
        "50",
    ]
    return f"""## Speed

CPU time on one thread. "Bare" is one window in and out through the runtime's own calls, on the same file. The target
for Noctule's interface is 1.2x that; the paper reports 6.31 ms. "Stage" is `Refiner.step` with the mmWave bundle.

{table(header, rows)}"""


def bare_litert(window):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=open_bundle("tcn-resgru-mha").read("model.tflite"), num_threads=1)
    interpreter.allocate_tensors()
    fed = interpreter.get_input_details()[0]["index"]
    read = [details["index"] for details in interpreter.get_output_details()]

    def call():
        interpreter.set_tensor(fed, window)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in read]

    return call


def bare_onnx(window):
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(open_bundle("tcn-resgru-mha").read("model.onnx"), options)
    return partial(session.run, None, {"window": window})


def stage(settings, count):
    """Steps of people who stand still."""
    refiner, clock = Refiner(ON, "points", settings), iter(np.arange(0, 1e5, 0.07).tolist())
    positions_m = np.tile([1.0, 5.0, 0.0], (count, 1))
    states = np.pad(positions_m, ((0, 0), (0, 3)))
    tracks = TrackTable(np.arange(count), states, np.tile(np.eye(6), (count, 1, 1)), positions_m, np.zeros(count))

    def call():
        refiner.step(next(clock), tracks, ORIGIN)

    for _ in range(20):
        call()
    assert refiner.health.refined + refiner.health.outdone > 10 * count, "the model must run to be timed"
    return call
