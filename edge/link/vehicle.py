"""The MAVLink messages between the node and its autopilot. Only `follow_target` can move one."""

import math
from typing import TYPE_CHECKING, Any

from noctule.edge.link.dialect import dialect

if TYPE_CHECKING:
    from noctule.edge.link.following import Target

AUTOPILOT_COMPONENT = dialect.MAV_COMP_ID_AUTOPILOT1
# Some of these name an autopilot in their heartbeat: ArduPilot's own antenna tracker does.
_DEVICE_TYPES = frozenset(
    getattr(dialect, f"MAV_TYPE_{name}")
    for name in (
        *("ANTENNA_TRACKER", "GCS", "ONBOARD_CONTROLLER", "GIMBAL", "ADSB", "CAMERA", "CHARGING_STATION", "FLARM"),
        *("SERVO", "ODID", "BATTERY", "PARACHUTE", "LOG", "OSD", "IMU", "GPS", "WINCH"),
    )
)
_ESTIMATOR_MESSAGES = {
    dialect.MAV_AUTOPILOT_ARDUPILOTMEGA: "EKF_STATUS_REPORT",
    dialect.MAV_AUTOPILOT_PX4: "ESTIMATOR_STATUS",
}
_OLD_STREAMS = {"ATTITUDE": dialect.MAV_DATA_STREAM_EXTRA1, "GLOBAL_POSITION_INT": dialect.MAV_DATA_STREAM_POSITION}
_ROVER_TYPES = (dialect.MAV_TYPE_GROUND_ROVER, dialect.MAV_TYPE_SURFACE_BOAT)
_COPTER_TYPES = frozenset(
    getattr(dialect, f"MAV_TYPE_{name}")
    for name in (
        "QUADROTOR",
        "COAXIAL",
        "HELICOPTER",
        "HEXAROTOR",
        "OCTOROTOR",
        "TRICOPTER",
        "DECAROTOR",
        "DODECAROTOR",
    )
)
_PX4_FOLLOW_MODE = 8 << 8 | 4  # AUTO_FOLLOW_TARGET within AUTO, as the upper half of custom_mode
_POSITION_AND_VELOCITY, _ATTITUDE = 0b11, 0b1000
_VERSION_1_MARKER = 0xFE


def is_autopilot(heartbeat: Any) -> bool:
    return bool(heartbeat.autopilot != dialect.MAV_AUTOPILOT_INVALID and heartbeat.type not in _DEVICE_TYPES)


def is_version_1(message: Any) -> bool:
    return bool(message.get_msgbuf()[0] == _VERSION_1_MARKER)


def in_follow_mode(heartbeat: Any) -> bool:
    mode: int = heartbeat.custom_mode
    if heartbeat.autopilot == dialect.MAV_AUTOPILOT_PX4:
        return mode >> 16 == _PX4_FOLLOW_MODE
    if heartbeat.autopilot != dialect.MAV_AUTOPILOT_ARDUPILOTMEGA:
        return False
    if heartbeat.type in _ROVER_TYPES:
        return bool(mode == dialect.ROVER_MODE_FOLLOW)
    return heartbeat.type in _COPTER_TYPES and mode == dialect.COPTER_MODE_FOLLOW


def status_messages(heartbeat: Any) -> tuple[str, str]:
    """Those by which this autopilot says whether its position holds."""
    return "GPS_RAW_INT", _ESTIMATOR_MESSAGES.get(heartbeat.autopilot, "ESTIMATOR_STATUS")


def refuses_stream(answer: Any) -> bool:
    return bool(
        answer.command == dialect.MAV_CMD_SET_MESSAGE_INTERVAL
        and answer.result in (dialect.MAV_RESULT_DENIED, dialect.MAV_RESULT_FAILED)
        and answer.target_component in (0, dialect.MAV_COMP_ID_ONBOARD_COMPUTER)
    )


def heartbeat() -> Any:
    return dialect.MAVLink_heartbeat_message(
        dialect.MAV_TYPE_ONBOARD_CONTROLLER, dialect.MAV_AUTOPILOT_INVALID, 0, 0, dialect.MAV_STATE_ACTIVE, 3
    )


def time_request(now_s: float) -> Any:
    return dialect.MAVLink_timesync_message(tc1=0, ts1=round(now_s * 1e9))


def stream_requests(system: int, component: int, rates_hz: dict[str, float]) -> list[Any]:
    command = dialect.MAV_CMD_SET_MESSAGE_INTERVAL
    intervals_us = {getattr(dialect, f"MAVLINK_MSG_ID_{kind}"): 1e6 / rate_hz for kind, rate_hz in rates_hz.items()}
    return [
        dialect.MAVLink_command_long_message(system, component, command, 0, message_id, interval_us, 0, 0, 0, 0, 0)
        for message_id, interval_us in intervals_us.items()
    ]


def old_stream_requests(system: int, component: int, rates_hz: dict[str, float]) -> list[Any]:
    """For an ArduPilot too old to set one message's interval."""
    return [
        dialect.MAVLink_request_data_stream_message(system, component, stream, round(rates_hz[kind]), 1)
        for kind, stream in _OLD_STREAMS.items()
        if kind in rates_hz
    ]


def notice(text: str, *, warning: bool = False) -> Any:
    """Ground programs show it to the pilot. Mission Planner puts only warnings and worse on its flight display."""
    severity = dialect.MAV_SEVERITY_WARNING if warning else dialect.MAV_SEVERITY_NOTICE
    return dialect.MAVLink_statustext_message(severity, text.encode())


def follow_target(target: "Target") -> Any:
    """The course stands in for the heading, without which ArduPilot ignores a target if FOLL_OFS_TYPE is 1."""
    lat, lon, alt = target.geodetic
    half_turn_rad = (target.course_rad or 0.0) / 2
    return dialect.MAVLink_follow_target_message(
        timestamp=max(0, round(target.t * 1e3)),
        est_capabilities=_POSITION_AND_VELOCITY | (0 if target.course_rad is None else _ATTITUDE),
        lat=round(lat * 1e7),
        lon=round(lon * 1e7),
        alt=alt,
        vel=target.velocity_mps.tolist(),
        acc=(0, 0, 0),
        attitude_q=(math.cos(half_turn_rad), 0, 0, math.sin(half_turn_rad)),
        rates=(0, 0, 0),
        position_cov=target.variances_m2.tolist(),
        custom_state=0,
    )
