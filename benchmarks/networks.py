"""TCN-ResGRU-MHA beside its variants and learned baselines, as a stage of the node, and what its export costs."""

import tempfile
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter

from benchmarks.harness import RECORDINGS, duration, judged, race, table
from benchmarks.pages import verdict
from noctule.edge.core.tracks import TrackTable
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
from noctule.export.exporting import export_bundle, original_model
from noctule.export.models import make_recipe
from noctule.export.recipe import Job
from noctule.export.runs import load_trained
from noctule.export.track_filter import scenes
from noctule.export.track_filter.windows import FILTERED, MEASURED, TRUTH, paper_metrics
from noctule.firmware_bridge.recordings import read_capture
from noctule.firmware_bridge.settings import SensorSettings

SEED = 50_000  # used for nothing else
RUNTIMES = ("litert", "onnxruntime")
BUDGET = {"epochs": 6, "decay_epochs": 1, "decay": 0.6}
TEST_AIRCRAFT = 4000
TARGET_GAP, TARGET_OVERHEAD, PAPER_S = 1e-5, 1.2, 6.31e-3
# With the options of each, and the paper's distance in m.
VARIANTS = {
    "TCN-ResGRU-MHA": ({}, 165.3),
    "[32, 16, 8, 4] read as dilations": ({"tcn_lists": "dilations"}, ""),
    "Squeeze-Excitation for MHA": ({"attention": "se"}, ""),
    "No MHA": ({"attention": "none"}, 172.3),
    "MHA after ResGRU1 (B)": ({"attention_after": "resgru1"}, 408.5),
    "MHA after the merge (C)": ({"attention_after": "merge"}, 294.2),
    "MHA after ResGRU2 (D)": ({"attention_after": "resgru2"}, 1020.1),
    "No TCN-ResGRU": ({"without": "tcn"}, 343.6),
    "No ResGRU1": ({"without": "resgru1"}, 1350.0),
    "No ResGRU2": ({"without": "resgru2"}, 216.8),
    "CNN-GRU": ({"architecture": "cnn-gru"}, 203.2),
    "GRU": ({"architecture": "gru"}, 217.3),
    "LSTM": ({"architecture": "lstm"}, 206.7),
    "RNN": ({"architecture": "rnn"}, 289.5),
    "A linear map of the features": ({"architecture": "linear"}, ""),
}
EXACT_RADAR = {"range_sigma_m": 20.0, "azimuth_sigma_deg": 0.04}
NOISY_RADAR = {"range_sigma_m": 300.0, "azimuth_sigma_deg": 0.6}
REAL_RADAR = SensorSettings(rate_hz=1 / 0.055)
ON, ORIGIN = RefinerSettings(enabled=True), np.zeros(3)


def report():
    return "\n\n".join(["# Learned track filters and their export", windows(), on_the_node(), exports(), speed()])


def trained_errors_m(options, test):
    """And the CPU seconds of the training."""
    torch.manual_seed(0)
    recipe = make_recipe(Job("tcn-resgru-mha", BUDGET | options))
    network = recipe.network()
    cpu_s = recipe.fit(network, None)["cpu_s"]
    return test.errors_m(original_model(recipe, network)), cpu_s


def window_row(name, paper_m, errors_m, cpu_s):
    every, newest = paper_metrics(errors_m), paper_metrics(errors_m[:, -1])
    return (
        name,
        paper_m,
        *(f"{each:.1f}" for each in (every["distance_m"], every["rmse_m"], newest["distance_m"])),
        cpu_s,
    )


def windows():
    plain = make_recipe(Job("tcn-resgru-mha"))
    test = plain.windows(scenes.aircraft(TEST_AIRCRAFT, SEED, plain.radar), stride=7)
    rows = [
        window_row(name, paper_m, *trained_errors_m(options, test)) for name, (options, paper_m) in VARIANTS.items()
    ]
    rows.append(window_row("Least squares alone", "", test.errors_m(second_fit), ""))
    shipped = open_bundle("tcn-resgru-mha").manifest.origin["training"]
    header = ["Model", "Paper's distance", "Distance", "RMSE", "Distance, newest plot only", "Training, CPU s"]
    return f"""## The paper's variants and baselines

Simulated: {len(test.rows):,} windows from {TEST_AIRCRAFT:,} new aircraft, scored in metres as the paper does.
[The shipped network](README.md#tcn-resgru-mha-a-surveillance-radar) was trained for {shipped["epochs"]} epochs. These
get {BUDGET["epochs"]} each, of {len(plain.epoch(0)[0]):,} fresh windows, with the same schedule and one seed, so a
metre means little. Unlike the paper's, all take Noctule's features, which include least-squares residuals; the last
two rows show what those give with no network.

{table(header, rows)}"""


def second_fit(window):
    residuals = window[..., 2:4]
    sizes = np.linalg.norm(residuals, axis=-1, keepdims=True) / 4 + 1e-9
    return {"correction": -residuals * np.sinh(sizes) / sizes}  # undoes the features' compression


def on_the_node():
    halls = (scenes.hall(SEED + n, TrackerSettings()) for n in range(20))
    found = {
        "Aircraft, `--preset surveillance`": staged("plots", aircraft(PRESETS["surveillance"]["filter"]), np.inf),
        "Aircraft, default filter": staged("plots", aircraft({}), np.inf),
        "The same, a radar five times as exact": staged("plots", aircraft({}, **EXACT_RADAR), np.inf),
        "The same, a radar three times as noisy": staged("plots", aircraft({}, **NOISY_RADAR), np.inf),
        "People, mmWave": staged("points", halls, 0.5),
        "Cars from a drone, mmWave": staged("points", map(road, range(SEED, SEED + 4)), 3.0),
    }
    rows = [
        (name, *(f"{each:.4g}" for each in errors_m), *(f"{share:.0%}" for share in shares))
        for name, (errors_m, shares) in found.items()
    ]
    (_, filter_m, stage_m), _ = found["People, mmWave"]
    header = ["Scene", "Measured", "Filter", "With the stage", "Refined", "Unfamiliar", "Outdone"]
    return f"""## As a stage of the node

Simulated and causal, from each track's first report. Mean level distance from truth in metres, wherever a track has a
measurement. The last three columns say what became of the full windows. Each aircraft has a new stage, which must find
out for itself whether it beats the filter.

{table(header, rows)}

{real_capture()}{verdict("tcn_mmwave", stage_m, filter_m, RefinerSettings().enabled)}"""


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


def staged(kind, runs, same_target_m):
    """The errors of the measurements, the filter and the stage, and the shares of what became of the windows."""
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
    return errors_m, counts / counts.sum()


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
    trained, faithful = load_trained("tcn-resgru-mha"), []
    for name in shipped_bundles():
        inputs, expected = open_bundle(name).reference()
        if name == trained.recipe.job.model:
            inputs = trained.recipe.examples()
            expected = original_model(trained.recipe, trained.network)(**inputs)
        answers = [load_model(name, settings=InferenceSettings(runtime=runtime))(**inputs) for runtime in RUNTIMES]
        gaps = [max(np.abs(answer[key] - expected[key]).max() for key in expected) for answer in answers]
        met = judged(f"{TARGET_GAP:.0e}", max(gaps) <= TARGET_GAP)
        faithful.append([name, len(next(iter(inputs.values()))), *(f"{gap:.1e}" for gap in gaps), met])
    with tempfile.TemporaryDirectory() as folder:
        result = export_bundle(trained.recipe, trained.network, Path(folder), precisions=get_args(Precision))
    return f"""## Export

The largest difference of any float32 output from PyTorch's, on training-like windows or on the bundle's reference
rows.

{table(["Bundle", "Rows", *RUNTIMES, "Target"], faithful)}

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
        factors = {key: times[key] / times["bare"] for key in ("run", "call")}
        ratios = {key: f" ({judged(f'{each:.2f}x', each <= TARGET_OVERHEAD)})" for key, each in factors.items()}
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
for Noctule's interface is {TARGET_OVERHEAD}x that; the paper reports {duration(PAPER_S)}. "Stage" is `Refiner.step`
with the mmWave bundle.

{table(header, rows)}"""


def bare_litert(window):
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
