"""What the node says to its autopilot. Only `follow_target` can move one."""

import math
from typing import Any

from pymavlink.dialects.v20 import common

from noctule.edge.predictions import Prediction

STREAM_RATES_HZ = {
    common.MAVLINK_MSG_ID_ATTITUDE: 50,
    common.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: 10,
    common.MAVLINK_MSG_ID_GPS_RAW_INT: 1,
}
MAX_FOLLOWED_COAST_S = 1.0  # an aircraft should not chase a guess
_POSITION_AND_VELOCITY = 0b11


def is_autopilot(heartbeat: Any) -> bool:
    return bool(heartbeat.autopilot != common.MAV_AUTOPILOT_INVALID and heartbeat.type != common.MAV_TYPE_GCS)


def heartbeat() -> Any:
    return common.MAVLink_heartbeat_message(
        common.MAV_TYPE_ONBOARD_CONTROLLER, common.MAV_AUTOPILOT_INVALID, 0, 0, common.MAV_STATE_ACTIVE, 3
    )


def time_request(now_s: float) -> Any:
    return common.MAVLink_timesync_message(tc1=0, ts1=round(now_s * 1e9))


def stream_requests(system: int, component: int) -> list[Any]:
    command = common.MAV_CMD_SET_MESSAGE_INTERVAL
    return [
        common.MAVLink_command_long_message(system, component, command, 0, message_id, 1e6 / rate_hz, 0, 0, 0, 0, 0)
        for message_id, rate_hz in STREAM_RATES_HZ.items()
    ]


def old_stream_requests(system: int, component: int) -> list[Any]:
    """For an ArduPilot too old to set one message's interval."""
    groups = {
        common.MAV_DATA_STREAM_EXTRA1: common.MAVLINK_MSG_ID_ATTITUDE,
        common.MAV_DATA_STREAM_POSITION: common.MAVLINK_MSG_ID_GLOBAL_POSITION_INT,
    }
    return [
        common.MAVLink_request_data_stream_message(system, component, group, STREAM_RATES_HZ[message_id], 1)
        for group, message_id in groups.items()
    ]


def follow_target(prediction: Prediction, track_id: int) -> Any | None:
    """None unless the track exists, is being measured and has coordinates."""
    table, ids = prediction.tracks, prediction.tracks.ids.tolist()
    if prediction.world is None or track_id not in ids:
        return None
    row = ids.index(track_id)
    if table.coasting_s[row] > MAX_FOLLOWED_COAST_S or not math.isfinite(table.states[row].sum()):
        return None
    lat, lon, alt = prediction.world.to_geodetic(table.states[row : row + 1, :3])[0]
    east, north, up = table.states[row, 3:]
    return common.MAVLink_follow_target_message(
        timestamp=max(0, round(prediction.t * 1e3)),
        est_capabilities=_POSITION_AND_VELOCITY,
        lat=round(lat * 1e7),
        lon=round(lon * 1e7),
        alt=alt,
        vel=(north, east, -up),
        acc=(0, 0, 0),
        attitude_q=(1, 0, 0, 0),
        rates=(0, 0, 0),
        position_cov=table.covariances[row].diagonal()[[1, 0, 2]],
        custom_state=0,
    )
