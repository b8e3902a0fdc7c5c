cdef void set_angles(double yaw_rad, double pitch_rad, double roll_rad, double* rotation) noexcept nogil
cdef void set_turn(const double* turn_rad, double* rotation) noexcept nogil
cdef void turn_between(const double* first, const double* second, double* turn_rad) noexcept nogil
