"""Signal processing: ISVMD, ranging, raw cubes and clustering."""
