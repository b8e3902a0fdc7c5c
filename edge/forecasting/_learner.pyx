"""Recursive least squares for a change to the ELM's output weights.

A forgetting factor would let the covariance grow without end in directions that the input does not excite. Here the
weights and their covariance fade towards the prior instead, so the covariance stays between zero and the prior's.
"""

from libc.math cimport exp, sqrt

import numpy as np

cdef int LESSONS_PER_FADE = 32  # fading costs as much as a lesson, so it is done in arrears


cdef class Learner:
    def __init__(self, int size, double prior_variance, double memory):
        """`prior_variance` is each weight's, for targets with noise of variance 1. `memory` counts lessons."""
        if not 0 < size <= MAX_HIDDEN:
            raise ValueError(f"{size} hidden units are not within 1 to {MAX_HIDDEN}")
        self.size, self.prior_variance, self.memory = size, prior_variance, memory
        self.weights = np.zeros((3, size))
        self.covariance = prior_variance * np.eye(size)

    def teach(self, const float[:, ::1] hidden, const double[:, ::1] wanted):
        """One lesson for each row."""
        cdef Py_ssize_t row
        if hidden.shape[1] != self.size or (wanted.shape[0], wanted.shape[1]) != (hidden.shape[0], 3):
            raise ValueError("the shapes do not match")
        with nogil:
            for row in range(hidden.shape[0]):
                self.learn(&hidden[row, 0], &wanted[row, 0], 1)

    cdef void add_answer(self, const float* hidden, double* answer) noexcept nogil:
        cdef const double* weights = &self.weights[0, 0]
        cdef double along = 0, across = 0, above = 0
        cdef int i, n = self.size
        for i in range(n):
            along += weights[i] * hidden[i]
            across += weights[n + i] * hidden[i]
            above += weights[2 * n + i] * hidden[i]
        answer[0] += along
        answer[1] += across
        answer[2] += above

    cdef void learn(self, const float* hidden, const double* wanted, double weight) noexcept nogil:
        cdef double Ph[MAX_HIDDEN]
        cdef double answer[3]
        cdef double* P = &self.covariance[0, 0]
        cdef double* weights = &self.weights[0, 0]
        cdef double spread = 1 / weight, factor
        cdef int i, j, n = self.size
        for j in range(n):
            Ph[j] = 0
        for i in range(n):
            factor = hidden[i]
            for j in range(n):
                Ph[j] += factor * P[i * n + j]
        for j in range(n):
            spread += hidden[j] * Ph[j]
        answer = [0, 0, 0]
        self.add_answer(hidden, answer)
        for i in range(3):
            factor = (wanted[i] - answer[i]) / spread
            for j in range(n):
                weights[i * n + j] += factor * Ph[j]
        factor = 1 / sqrt(spread)
        for j in range(n):
            Ph[j] *= factor  # so that the update below is exactly symmetric
        for i in range(n):
            factor = Ph[i]
            for j in range(n):
                P[i * n + j] -= factor * Ph[j]
        self.lessons += 1
        if self.lessons == LESSONS_PER_FADE:
            self._forget()

    cdef void _forget(self) noexcept nogil:
        cdef double kept = exp(-self.lessons / self.memory)
        cdef int i, j
        self.lessons = 0
        for i in range(self.size):
            for j in range(3):
                self.weights[j, i] *= kept
            for j in range(self.size):
                self.covariance[i, j] *= kept * kept
            self.covariance[i, i] += (1 - kept * kept) * self.prior_variance
