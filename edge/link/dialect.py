"""pymavlink's generated code for ArduPilot: the common messages, and its estimator's report.

It imports hashlib, whose OpenSSL takes 3.4 MiB, and which only signing needs. So it is handed a stand-in.
"""

import sys
from importlib import import_module
from typing import Any


class _LazyHashlib:
    __spec__ = None

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module("hashlib"), name)

    def withdraw(self) -> None:
        if sys.modules.get("hashlib") is _stand_in:
            del sys.modules["hashlib"]


_stand_in: Any = _LazyHashlib()
sys.modules.setdefault("hashlib", _stand_in)
try:
    dialect: Any = import_module("pymavlink.dialects.v20.ardupilotmega")
finally:
    _stand_in.withdraw()
