"""The host commands, which join `noctule` through entry points."""
