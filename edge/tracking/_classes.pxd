"""Kinds of target: their sizes, speeds and process noise."""

from libc.math cimport INFINITY

cdef enum:
    MAX_CLASSES = 8


cdef struct TargetClass:
    double length, width, height  # variances of its points about its centre
    double min_speed_mps, max_speed_mps
    double noise_scale


cdef struct Classes:
    TargetClass kinds[MAX_CLASSES]
    int count


cdef inline int configure(Classes* classes, settings) except -1:
    classes.count = min(len(settings), MAX_CLASSES)
    for index in range(classes.count):
        each = settings[index]
        # Points that are spread evenly over a length have a twelfth of its square as their variance.
        classes.kinds[index] = TargetClass(each.length_m**2 / 12, each.width_m**2 / 12, each.height_m**2 / 12,
                                           each.min_speed_mps, each.max_speed_mps or INFINITY, each.process_noise_scale)
    return 0


cdef inline bint suits(const TargetClass* kind, double top_speed_mps) noexcept nogil:
    return kind.min_speed_mps <= top_speed_mps <= kind.max_speed_mps


cdef inline const TargetClass* by_speed(const Classes* classes, const TargetClass* kind,
                                        double top_speed_mps) noexcept nogil:
    """`kind` until it is too slow; then the longest that suits, as a gate that is too small would split the target."""
    cdef const TargetClass* best = NULL
    cdef int i
    if top_speed_mps > kind.max_speed_mps:
        for i in range(classes.count):
            if suits(&classes.kinds[i], top_speed_mps) and (best == NULL or classes.kinds[i].length > best.length):
                best = &classes.kinds[i]
    return kind if best == NULL else best
