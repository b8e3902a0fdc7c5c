from libc.stdint cimport int64_t

cdef enum:
    END = -1  # of a shape


cdef object new_doubles(double** data, Py_ssize_t rows, Py_ssize_t second=*, Py_ssize_t third=*, Py_ssize_t fourth=*)
cdef object new_ids(int64_t** data, Py_ssize_t rows)
cdef object as_doubles(values)
cdef object as_ids(values)
cdef const double* doubles(array, Py_ssize_t rows, Py_ssize_t second=*, Py_ssize_t third=*,
                           Py_ssize_t fourth=*) except NULL
cdef const int64_t* ids(array) except NULL
cdef Py_ssize_t length(array, int axis) except -2
cdef int copy_start(source, target) except -1
