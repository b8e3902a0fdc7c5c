"""A recording's views, as the libraries of Foxglove and Rerun read them."""

import json
from collections import defaultdict
from contextlib import closing
from importlib import import_module
from itertools import islice

import numpy as np
import pytest
from foxglove_schemas_protobuf.FrameTransform_pb2 import FrameTransform
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import Default
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory
from scipy.spatial.transform import Rotation

from noctule.edge.config import load_settings
from noctule.edge.measurements import SensorPose
from noctule.edge.pipeline import Pipeline
from noctule.edge.recording import foxglove
from noctule.edge.recording.writing import NodeRecorder
from noctule.edge.sim.points import walkers
from noctule.firmware_bridge.frames import PointFrame

VIEWS = ["/points", "/points_1", "/pose", "/tracks", "/track_points", "/map"]
SECOND_POSE = SensorPose(position_m=np.array([1.0, 2.0, 3.0]))


class Walk:
    """Two walkers, who then vanish, beside a second radar that sees nothing. Every frame is drawn."""

    def __init__(self, path):
        settings = load_settings(flags={"pose": {"origin": [47, 8, 400]}, "record": {"outputs": "all"}})
        pipeline, nothing = Pipeline(settings), PointFrame(0, np.empty((0, 5)))
        self.path, self.frames = path, [moment.frame for moment in islice(walkers(count=2), 0, 60, 2)]
        with closing(NodeRecorder(path, settings)) as recorder:
            for n, frame in enumerate([*self.frames, *[nothing] * 150]):
                recorder.sensor_frame(n / 10, frame, pipeline.extrinsics.latest)
                recorder.sensor_frame(n / 10, nothing, SECOND_POSE, 1)
                for prediction in pipeline.step(n / 10, frame):
                    recorder.prediction(prediction)
                    if len(prediction.tracks.ids):
                        self.last, self.last_ns = prediction, recorder.log_time_ns(prediction.t)
        tracks = self.last.tracks
        self.paths = np.concatenate([tracks.states[:, None, :3], self.last.forecasts.positions], axis=1)
        self.places = self.last.world.to_geodetic(tracks.states[:, :3])


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    return Walk(tmp_path_factory.mktemp("walk") / "walk.mcap")


def xyz(vector):
    return [vector.x, vector.y, vector.z]


def columns(cloud):
    rows = np.frombuffer(cloud.data, "<f4").reshape(-1, cloud.point_stride // 4)
    return {field.name: rows[:, field.offset // 4] for field in cloud.fields}


def test_foxgloves_reader_gets_what_was_drawn(walk):
    seen = defaultdict(list)
    with walk.path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        assert all(chunk.message_index_length for chunk in reader.get_summary().chunk_indexes)  # as the app requires
        for _, channel, _, message in reader.iter_decoded_messages(VIEWS):
            seen[channel.topic].append(message)
    for cloud, frame in zip(seen["/points"], walk.frames, strict=False):
        assert list(columns(cloud)) == ["x", "y", "z", "doppler", "snr"]
        np.testing.assert_array_equal(np.column_stack(list(columns(cloud).values())), frame.points.astype(np.float32))
    pose = seen["/pose"][-1]
    assert (pose.child_frame_id, xyz(pose.translation)) == (seen["/points_1"][-1].frame_id, [1, 2, 3])
    assert (len(seen["/points"]), len(seen["/points_1"]), seen["/points"][0].frame_id) == (180, 180, "sensor")

    scene, cloud, fixes = seen["/tracks"][-2], seen["/track_points"][-2], seen["/map"][-1]
    assert [int(entity.texts[0].text) for entity in scene.entities] == walk.last.tracks.ids.tolist()
    assert [[xyz(point) for point in entity.lines[0].points] for entity in scene.entities] == walk.paths.tolist()
    assert (cloud.timestamp.ToNanoseconds(), cloud.frame_id) == (walk.last_ns, pose.parent_frame_id)
    assert columns(cloud)["id"][columns(cloud)["step"] == 0].tolist() == walk.last.tracks.ids.tolist()
    assert [[fix.latitude, fix.longitude, fix.altitude] for fix in fixes.fixes] == walk.places.tolist()
    assert not (seen["/tracks"][-1].entities or seen["/track_points"][-1].data)


def test_every_field_is_as_foxglove_defines_it(walk):
    with walk.path.open("rb") as file:
        schemas = [each for each in make_reader(file).get_summary().schemas.values() if each.encoding == "protobuf"]
    assert len(schemas) == len(VIEWS)
    for schema in schemas:
        import_module(f"foxglove_schemas_protobuf.{schema.name.removeprefix('foxglove.')}_pb2")
        for file in FileDescriptorSet.FromString(schema.data).file:
            (ours,), theirs = file.message_type, DescriptorProto()
            Default().FindMessageTypeByName(f"{file.package}.{ours.name}").CopyToProto(theirs)
            for field in theirs.field:
                field.ClearField("json_name")
            assert [field for field in ours.field if field not in theirs.field] == []
            values = {enum.name: enum.value for enum in theirs.enum_type}
            assert all(value in values[enum.name] for enum in ours.enum_type for value in enum.value)


def test_rerun_imports_points_poses_tracks_and_places(walk):
    rerun = pytest.importorskip("rerun.chunk", reason="Rerun is large; install the [test-rerun] extra")
    seen = defaultdict(list)
    for chunk in rerun.McapReader(walk.path).stream():
        for name, rows in chunk.to_record_batch().to_pydict().items():
            seen[str(chunk.entity_path), name] += rows
    clouds = [frame.points[:, :3].astype(np.float32).tolist() for frame in walk.frames]
    assert seen["/points", "Points3D:positions"][: len(clouds)] == clouds
    assert seen["/pose", "Transform3D:translation"][-1] == [[1, 2, 3]]
    assert seen["/pose", "Transform3D:child_frame"][-1] == seen["/points_1", "CoordinateFrame:frame"][-1]
    *_, drawn, cleared = seen["/track_points", "Points3D:positions"]
    assert (drawn, cleared) == (walk.paths.reshape(-1, 3).astype(np.float32).tolist(), [])
    assert seen["/map", "GeoPoints:positions"][-1][-1] == walk.places[-1, :2].tolist()
    assert len(seen["/tracks", "foxglove.SceneUpdate:message"]) == len(seen["/track_points", "Points3D:positions"])
    assert json.loads(bytes(seen["/predictions", "McapMessage:data"][-1][0]))["tracks"] == []


def test_the_pose_becomes_the_right_quaternion():
    for rotation in (*Rotation.random(20, random_state=0), Rotation.from_rotvec([np.pi, 0, 0])):
        message = foxglove.frame_transform(0, SensorPose(rotation=rotation.as_matrix()), "sensor")
        quaternion = FrameTransform.FromString(message).rotation
        assert Rotation.from_quat([*xyz(quaternion), quaternion.w]).approx_equal(rotation, atol=1e-7)
