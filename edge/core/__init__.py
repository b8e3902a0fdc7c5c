"""What all stages share: tracks, predictions, status and coordinates."""
