from noctule.edge.core.predictions import Prediction

def pack_tracks(prediction: Prediction, run_id: int) -> dict[int, bytes]:
    """One payload a track, by id. A track with a number that the layout cannot hold is left out."""
