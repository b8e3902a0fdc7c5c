"""Single-link clustering (DBSCAN with a minimum of one point), by a sweep along y and a union-find forest."""

from libc.math cimport fabs
from libc.stdlib cimport free, malloc

cdef double HEIGHT_WEIGHT = 0.5  # people are tall, and radars measure elevation worst


cdef int label_clusters(ClusterPoint* sites, int count, double doppler_reach_mps) noexcept nogil:
    """Reorders the sites, whose positions are finite, labels their clusters from 0, and returns how many there are."""
    cdef int i, j, root, other, clusters = 0
    _sort_by_y(sites, count)
    for i in range(count):
        sites[i].label = root = i
        j = i - 1
        while j >= 0 and sites[i].y - sites[j].y <= sites[i].reach_m:
            if sites[j].label != root and _linked(&sites[i], &sites[j], doppler_reach_mps):
                other = _root(sites, j)
                sites[max(root, other)].label = min(root, other)
                root = min(root, other)
            j -= 1
    for i in range(count):  # a parent comes before its children, so it already has its final label
        if sites[i].label == i:
            sites[i].label = clusters
            clusters += 1
        else:
            sites[i].label = sites[sites[i].label].label
    return clusters


cdef inline bint _linked(const ClusterPoint* a, const ClusterPoint* b, double doppler_reach_mps) noexcept nogil:
    cdef double distance2 = (a.x - b.x) ** 2 + (a.y - b.y) ** 2 + (HEIGHT_WEIGHT * (a.z - b.z)) ** 2
    return distance2 <= min(a.reach_m, b.reach_m) ** 2 and not fabs(a.doppler - b.doppler) > doppler_reach_mps


cdef inline int _root(ClusterPoint* sites, int i) noexcept nogil:
    while sites[i].label != i:
        sites[i].label = sites[sites[i].label].label
        i = sites[i].label
    return i


cdef void _sort_by_y(ClusterPoint* sites, int count) noexcept nogil:
    """Shell's sort: unlike the C library's, it allocates nothing."""
    cdef int i, j, gap = 1
    cdef ClusterPoint moving
    while gap < count // 4:
        gap = 3 * gap + 1
    while gap > 0:
        for i in range(gap, count):
            moving, j = sites[i], i
            while j >= gap and sites[j - gap].y > moving.y:
                sites[j] = sites[j - gap]
                j -= gap
            sites[j] = moving
        gap //= 3


def label_points(const double[:, ::1] points, double reach_m, double doppler_reach_mps, int[::1] labels):
    cdef int i, count = points.shape[0]
    if points.shape[1] < 4 or labels.shape[0] != points.shape[0]:
        raise ValueError("expected rows of x, y, z and Doppler, and a label for each")
    cdef ClusterPoint* sites = <ClusterPoint*> malloc(max(count, 1) * sizeof(ClusterPoint))
    if sites == NULL:
        raise MemoryError
    with nogil:
        for i in range(count):
            sites[i] = ClusterPoint(points[i, 0], points[i, 1], points[i, 2], points[i, 3], reach_m, i, 0)
        label_clusters(sites, count, doppler_reach_mps)
        for i in range(count):
            labels[sites[i].index] = sites[i].label
    free(sites)
