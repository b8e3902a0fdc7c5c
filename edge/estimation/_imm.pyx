"""The interacting multiple model filter (Blom and Bar-Shalom, 1988), over models of different sizes."""

from libc.math cimport INFINITY, exp
from libc.string cimport memcpy, memset

from noctule.edge.estimation cimport _ekf, _motion
from noctule.edge.estimation._measurement cimport MAX_VALUES, expand

cdef double MIN_PROBABILITY = 1e-12  # keeps the mixing weights defined


cdef int make_model_set(ModelSet* bank, models, int axes, double dwell_s) except -1:
    if not 0 < len(models) <= MAX_MODELS:
        raise ValueError(f"expected 1 to {MAX_MODELS} models")
    bank.count, bank.axes, bank.dwell_s = len(models), axes, dwell_s
    for index in range(bank.count):
        bank.models[index] = _motion.make_model(models[index], axes)
    return 0


cdef void start(const ModelSet* bank, Mixture* mixture, const Estimate* motion, double noise_scale) noexcept nogil:
    cdef int j
    for j in range(bank.count):
        mixture.probabilities[j] = 1.0 / bank.count
        _motion.extend(&bank.models[j], motion, noise_scale, &mixture.estimates[j])


cdef void predict(const ModelSet* bank, Mixture* mixture, double dt, double noise_scale,
                  SmootherStep* record) noexcept nogil:
    """Mixes the models and moves each. `record` may be NULL."""
    cdef SmootherStep unrecorded
    cdef SmootherStep* step = record if record != NULL else &unrecorded
    cdef int j
    if bank.count == 1 and record == NULL:
        _motion.advance(bank.models, mixture.estimates, dt, noise_scale, step.F[0])
        return
    _switch(bank, mixture.probabilities, dt, step.origins)
    for j in range(bank.count):
        _mix(bank, mixture.estimates, step.origins[j], j, bank.models[j].size, &step.before[j])
    for j in range(bank.count):
        _copy(bank.models[j].size, &step.before[j], &mixture.estimates[j])
        _motion.advance(&bank.models[j], &mixture.estimates[j], dt, noise_scale, step.F[j])
        if record != NULL:
            _copy(bank.models[j].size, &mixture.estimates[j], &record.after[j])


cdef Fit update(const ModelSet* bank, Mixture* mixture, const Measurement* measurement) noexcept nogil:
    """Updates each model and its probability. Returns the fit of the likeliest."""
    cdef double scores[MAX_MODELS]
    cdef double total = 0
    cdef Fit fit, best = Fit(INFINITY, -INFINITY, False)
    cdef int j
    for j in range(bank.count):
        fit = _update_model(&bank.models[j], &mixture.estimates[j], measurement)
        scores[j] = fit.log_likelihood
        if fit.log_likelihood > best.log_likelihood:
            best = fit
    if best.used and bank.count > 1:
        for j in range(bank.count):  # relative to the best, as likelihoods themselves underflow
            mixture.probabilities[j] *= exp(scores[j] - best.log_likelihood)
            total += mixture.probabilities[j]
        for j in range(bank.count):
            mixture.probabilities[j] = max(mixture.probabilities[j] / total, MIN_PROBABILITY)
    return best


cdef void inflate(const ModelSet* bank, Mixture* mixture, double factor, SmootherStep* record) noexcept nogil:
    """With the `record` of the prediction just made, the smoother treats the growth as process noise."""
    cdef int j
    for j in range(bank.count):
        _motion.inflate(&bank.models[j], &mixture.estimates[j], factor)
        if record != NULL:
            _copy(bank.models[j].size, &mixture.estimates[j], &record.after[j])


cdef double velocity_density(const ModelSet* bank, const Mixture* mixture) noexcept nogil:
    """The mean over the models."""
    cdef double density = 0
    cdef int j
    for j in range(bank.count):
        density += mixture.probabilities[j] * bank.models[j].velocity_density
    return density


cdef void combine(const ModelSet* bank, const Mixture* mixture, Estimate* motion) noexcept nogil:
    """The mean and covariance of position and velocity over all models."""
    _mix(bank, mixture.estimates, mixture.probabilities, 0, 2 * bank.axes, motion)


cdef void smooth(const ModelSet* bank, Mixture* mixture, const SmootherStep* step) noexcept nogil:
    """Takes a mixture back across one prediction: a Rauch-Tung-Striebel step for each model, then mixing in reverse."""
    cdef Estimate earlier[MAX_MODELS]
    cdef double later[MAX_MODELS]
    cdef double weights[MAX_MODELS]
    cdef int i, j
    for j in range(bank.count):
        _smooth_model(bank.models[j].size, &step.before[j], step.F[j], &step.after[j], &mixture.estimates[j],
                      &earlier[j])
        later[j] = mixture.probabilities[j]
    for i in range(bank.count):
        for j in range(bank.count):
            weights[j] = later[j] * step.origins[j][i]
        mixture.probabilities[i] = _normalise(bank.count, weights)
        _mix(bank, earlier, weights, i, bank.models[i].size, &mixture.estimates[i])


cdef inline void _switch(const ModelSet* bank, double* probabilities, double dt,
                         double origins[MAX_MODELS][MAX_MODELS]) noexcept nogil:
    """A Markov chain in continuous time, so that the frame rate does not change how often models switch."""
    cdef int i, j, count = bank.count
    cdef double kept = exp(-dt / bank.dwell_s * count / (count - 1)) if count > 1 else 1
    for j in range(count):
        for i in range(count):
            origins[j][i] = probabilities[i] * ((1 - kept) / count + (kept if i == j else 0))
    for j in range(count):
        probabilities[j] = _normalise(count, origins[j])


cdef inline double _normalise(int count, double* weights) noexcept nogil:
    cdef double total = 0
    cdef int i
    for i in range(count):
        total += weights[i]
    for i in range(count):
        weights[i] /= total
    return total


cdef void _mix(const ModelSet* bank, const Estimate* estimates, const double* weights, int target, int n,
               Estimate* mixed) noexcept nogil:
    """The moments of a weighted mixture, in the first n entries of the target model's state.

    What another model lacks is taken from the target's own estimate; zeros there would bias it.
    """
    if n == 6:  # the commonest size as a constant, so that the compiler unrolls its loops
        _mix_entries(bank, estimates, weights, target, 6, mixed)
    else:
        _mix_entries(bank, estimates, weights, target, n, mixed)


cdef inline void _mix_entries(const ModelSet* bank, const Estimate* estimates, const double* weights, int target, int n,
                              Estimate* mixed) noexcept nogil:
    cdef double means[MAX_MODELS][MAX_SIZE]
    cdef const Estimate* own = &estimates[target]
    cdef int shared[MAX_MODELS]
    cdef int i, row, own_size = bank.models[target].size
    if bank.count == 1:
        memcpy(mixed.x, own.x, n * sizeof(double))
        for row in range(n):
            for i in range(n):
                mixed.P[row * n + i] = own.P[row * own_size + i]
        return
    memset(mixed.x, 0, n * sizeof(double))
    memset(mixed.P, 0, n * n * sizeof(double))
    for i in range(bank.count):
        shared[i] = min(n, _motion.shared_size(&bank.models[i], &bank.models[target]))
        for row in range(n):
            means[i][row] = estimates[i].x[row] if row < shared[i] else own.x[row]
            mixed.x[row] += weights[i] * (means[i][row] - own.x[row])
    for row in range(n):
        mixed.x[row] += own.x[row]
    for i in range(bank.count):
        for row in range(n):
            means[i][row] -= mixed.x[row]
        for row in range(n):
            _add_scaled(&mixed.P[row * n], means[i], weights[i] * means[i][row], 0, n)
            if shared[i] == n:
                _add_scaled(&mixed.P[row * n], &estimates[i].P[row * bank.models[i].size], weights[i], 0, n)
            elif row < shared[i]:
                _add_scaled(&mixed.P[row * n], &estimates[i].P[row * bank.models[i].size], weights[i], 0, shared[i])
            else:
                _add_scaled(&mixed.P[row * n], &own.P[row * own_size], weights[i], shared[i], n)


cdef inline void _add_scaled(double* total, const double* values, double scale, int first, int end) noexcept nogil:
    cdef int i
    for i in range(first, end):
        total[i] += scale * values[i]


cdef inline void _copy(int n, const Estimate* source, Estimate* copy) noexcept nogil:
    memcpy(copy.x, source.x, n * sizeof(double))
    memcpy(copy.P, source.P, n * n * sizeof(double))


cdef inline Fit _update_model(const Model* model, Estimate* estimate, const Measurement* measurement) noexcept nogil:
    cdef double residual[MAX_VALUES]
    cdef double H[MAX_VALUES * MAX_SIZE]
    cdef double R[MAX_VALUES * MAX_VALUES]
    cdef Fit fit
    cdef int n = model.size, m = measurement.size
    expand(measurement, model.axes, n, estimate.x, residual, H, R)
    if n == 6 and m == 4:  # the commonest sizes as constants, so that the compiler unrolls their loops
        fit = _ekf.update(6, 4, estimate.x, estimate.P, residual, H, R, INFINITY)
    elif n == 9 and m == 4:
        fit = _ekf.update(9, 4, estimate.x, estimate.P, residual, H, R, INFINITY)
    elif n == 4 and m == 3:
        fit = _ekf.update(4, 3, estimate.x, estimate.P, residual, H, R, INFINITY)
    else:
        fit = _ekf.update(n, m, estimate.x, estimate.P, residual, H, R, INFINITY)
    _motion.constrain(model, estimate)
    return fit


cdef void _smooth_model(int n, const Estimate* before, const double* F, const Estimate* after, const Estimate* smoothed,
                        Estimate* earlier) noexcept nogil:
    cdef double L[MAX_SIZE * MAX_SIZE]
    cdef double gain[MAX_SIZE * MAX_SIZE]
    cdef double change[MAX_SIZE * MAX_SIZE]
    cdef int i, j
    _copy(n, before, earlier)
    memcpy(change, after.P, n * n * sizeof(double))
    for i in range(n):
        if change[i * n + i] == 0:  # an entry known exactly takes no correction
            change[i * n + i] = 1
    if not _ekf.factorise(n, change, L):
        return
    _ekf.multiply(n, n, n, F, before.P, change)
    _ekf.solve(n, n, L, change)
    for i in range(n):
        for j in range(n):
            gain[i * n + j] = change[j * n + i]
            earlier.x[i] += gain[i * n + j] * (smoothed.x[j] - after.x[j])
    for i in range(n * n):
        change[i] = smoothed.P[i] - after.P[i]
    _ekf.transform(n, n, gain, change, before.P, earlier.P)
