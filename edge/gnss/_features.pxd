cdef enum:
    PAST_COUNT = 8  # features for the prediction cell
    PRESENT_COUNT = 11  # and for the update cell
