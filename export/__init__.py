"""The host side: training, tuning, quantization and export."""
