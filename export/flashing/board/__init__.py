"""The installer that runs on the board, before anything is installed there: it uses the standard library only."""
