# Only `cimport` reaches this module; see _ti_packet.pxd.
