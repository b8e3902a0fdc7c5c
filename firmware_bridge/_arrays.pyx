"""Makes and reads the small arrays of each frame. A memoryview of one costs more than the sums done on it.

A pointer is good for as long as the caller holds its array.
"""

cimport numpy as cnp
from libc.string cimport memcpy

cnp.import_array()


cdef object new_doubles(double** data, Py_ssize_t rows, Py_ssize_t second=END, Py_ssize_t third=END,
                        Py_ssize_t fourth=END):
    cdef cnp.npy_intp[4] shape = [rows, second, third, fourth]
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(_axes(shape), shape, cnp.NPY_FLOAT64)
    data[0] = <double*> cnp.PyArray_DATA(array)
    return array


cdef object new_ids(int64_t** data, Py_ssize_t rows):
    cdef cnp.npy_intp shape = rows
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(1, &shape, cnp.NPY_INT64)
    data[0] = <int64_t*> cnp.PyArray_DATA(array)
    return array


cdef object as_doubles(values):
    """Converts only what `doubles` would not take."""
    return _converted(values, cnp.NPY_FLOAT64)


cdef object as_ids(values):
    return _converted(values, cnp.NPY_INT64)


cdef const double* doubles(array, Py_ssize_t rows, Py_ssize_t second=END, Py_ssize_t third=END,
                           Py_ssize_t fourth=END) except NULL:
    """The data of an array from `as_doubles`, if it has this shape. Without a second length, any shape of that size."""
    cdef cnp.npy_intp[4] shape = [rows, second, third, fourth]
    cdef int axis
    cdef bint fits = _is_plain(array, cnp.NPY_FLOAT64)
    if fits and second == END:
        fits = cnp.PyArray_SIZE(<cnp.ndarray> array) == rows
    elif fits:
        fits = cnp.PyArray_NDIM(<cnp.ndarray> array) == _axes(shape)
        for axis in range(_axes(shape)):
            fits = fits and cnp.PyArray_DIM(<cnp.ndarray> array, axis) == shape[axis]
    if not fits:
        raise ValueError("the shapes do not match")
    return <double*> cnp.PyArray_DATA(<cnp.ndarray> array)


cdef const int64_t* ids(array) except NULL:
    """The data of an array from `as_ids`."""
    if not (_is_plain(array, cnp.NPY_INT64) and cnp.PyArray_NDIM(<cnp.ndarray> array) == 1):
        raise ValueError("ids must be a row of whole numbers")
    return <int64_t*> cnp.PyArray_DATA(<cnp.ndarray> array)


cdef Py_ssize_t length(array, int axis) except -2:
    """-1 if there is no such axis."""
    if not cnp.PyArray_Check(array):
        raise TypeError("not an array")
    return cnp.PyArray_DIM(<cnp.ndarray> array, axis) if axis < cnp.PyArray_NDIM(<cnp.ndarray> array) else -1


cdef int copy_start(source, target) except -1:
    """Copies as many rows of float32 as both arrays have."""
    if not (_is_plain(source, cnp.NPY_FLOAT32) and _is_plain(target, cnp.NPY_FLOAT32)):
        raise ValueError("a tensor is not float32")
    cdef Py_ssize_t count = min(cnp.PyArray_SIZE(<cnp.ndarray> source), cnp.PyArray_SIZE(<cnp.ndarray> target))
    memcpy(cnp.PyArray_DATA(<cnp.ndarray> target), cnp.PyArray_DATA(<cnp.ndarray> source), count * sizeof(float))
    return 0


cdef inline int _axes(const cnp.npy_intp* shape) noexcept:
    return 1 + (shape[1] != END) + (shape[2] != END) + (shape[3] != END)


cdef inline bint _is_plain(array, int kind) noexcept:
    """Aligned, in C order and in this machine's byte order."""
    return cnp.PyArray_Check(array) and cnp.PyArray_TYPE(array) == kind and cnp.PyArray_ISCARRAY_RO(array)


cdef inline object _converted(values, int kind):
    if _is_plain(values, kind):
        return values
    return cnp.PyArray_FROM_OTF(values, kind, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)
