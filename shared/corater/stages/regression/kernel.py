"""The ensemble's learner: kernel ridge regression over all the features.

The kernel is a Gaussian plus a linear term for the trend. A neural model adds a second such kernel
on the embedding. With a base model, the regression is a Gaussian process whose mean is that model's
prediction, times a weight that is learned too.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator
lazy from scipy import sparse

from corater.features.encoder_names import is_adjustment, is_embedding
from corater.features.registry import list_padding_features
from corater.numerics.cross_validation import TrainingTargets, iter_splits
from corater.numerics.ridge import fit_kernel_ridge
from corater.numerics.token_batch import divide_or_zero
from corater.schema.record import Bools, Floats, Ints, Record
from corater.serialization.manifest import MAX_TRAINING_ESSAYS
from corater.stages.regression.feature_sets import is_fitted_to_essays
from corater.stages.regression.parameters import KernelParameters

_MIN_BASE_STD = 0.1
"""A floor on the spread of a base model's predictions, in standard deviations of its own scores."""


class Prior(NamedTuple):
    """What a base model knows, in the columns of the learner that builds on it."""

    learner: KernelRidge
    """Has one output. A column that the base model lacks has a weight of 0."""
    correlations: Floats
    """Each feature's correlation with the score in the base model's essays, or 0."""


class KernelRidge(Record):
    """A fitted kernel ridge regression, with one output for each score."""

    kind: Literal["kernel"] = "kernel"
    lower_bounds: Floats = Field(alias="lows")
    upper_bounds: Floats = Field(alias="highs")
    """Each feature is clipped to its training range, so extreme values cannot raise a score."""
    means: Floats
    weights: Floats
    """Multiplies each centred feature: its relevance divided by its standard deviation."""
    training_matrix: Floats = Field(alias="essays")
    """The weighted features of the training rows, of shape (rows, features)."""
    duals: Floats
    """The dual coefficients, of shape (rows, scores)."""
    intercepts: Floats
    linear_weight: float
    embedding_columns: int = 0
    """The number of trailing features that have a separate kernel."""
    embedding_weight: float = 0
    """The weight of the kernel on the `embedding_columns` trailing features."""
    base: KernelRidge | None = None
    """A base model's learner, scaled by the trust in it. Its predictions are added to these."""

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        dimensions = (*self.training_matrix.shape, *self.duals.shape, len(self.intercepts))
        if (size := max(dimensions)) > (max_size := 2 * MAX_TRAINING_ESSAYS):
            raise ValueError(f"the learner has a dimension of {size}; expected at most {max_size}")
        if self.base and self.base.base:
            raise ValueError("the learner's base has a base; expected at most one level")
        return self

    @classmethod
    def fit(
        cls,
        matrix: Floats,
        targets: TrainingTargets,
        names: Sequence[str],
        parameters: KernelParameters,
        prior: Prior | None = None,
    ) -> tuple[Self, Floats]:
        """Fit the learner to the genuine essays and their augmented copies.

        Args:
            matrix: The features, of shape (rows, features).
            targets: The scores and folds of the rows, and which rows are copies.
            names: The name of each column of `matrix`.
            parameters: The hyperparameters of the kernel.
            prior: The base model to build on, if any.

        Returns:
            The learner, and held-out predictions of shape (rows, scores).
        """
        learner, held_out_predictions = cls._fit_once(matrix, targets, names, parameters, prior)
        if targets.is_genuine.sum() < parameters.refit_essay_threshold:
            for train_indices, test_indices in iter_splits(targets.folds):
                fold_learner, _ = cls._fit_once(
                    matrix[train_indices],
                    targets.select_rows(train_indices),
                    names,
                    parameters,
                    prior,
                )
                held_out_predictions[test_indices] = fold_learner.predict(matrix[test_indices])
            if prior:
                held_out_predictions = _adjust_moments(
                    held_out_predictions, learner.predict(matrix), targets.is_genuine, parameters
                )
        return learner, held_out_predictions

    @classmethod
    def _fit_once(
        cls,
        matrix: Floats,
        targets: TrainingTargets,
        names: Sequence[str],
        parameters: KernelParameters,
        prior: Prior | None = None,
    ) -> tuple[Self, Floats]:
        is_genuine, is_augmented = targets.is_genuine, targets.is_augmented
        original_rows, augmented_rows = targets.original_rows, np.flatnonzero(is_augmented)

        lower_bounds, upper_bounds = _compute_clip_bounds(matrix, is_genuine, names, parameters)
        clipped_matrix = np.clip(matrix, lower_bounds, upper_bounds)
        means = clipped_matrix[is_genuine].mean(axis=0)
        stds = np.round(clipped_matrix[is_genuine].std(axis=0), 9)
        inverse_stds = divide_or_zero(np.ones(len(means)), stds)
        z_scores = (clipped_matrix - means) * inverse_stds

        intercepts = targets.scores[is_genuine].mean(axis=0)
        centered_scores = targets.scores - intercepts
        score_stds = centered_scores[is_genuine].std(axis=0)
        covariances = z_scores[is_genuine].T @ centered_scores[is_genuine] / is_genuine.sum()
        correlations = divide_or_zero(covariances, score_stds)
        essay_count, penalties = int(is_genuine.sum()), parameters.penalties
        reliability = parameters.compute_reliability(essay_count) if prior else 1
        if prior:
            own_weight = essay_count / (essay_count + parameters.prior_essay_count)
            correlations = (
                own_weight * correlations + (1 - own_weight) * prior.correlations[:, None]
            )
            if essay_count < parameters.min_essays_to_select_penalty:
                penalties = (max(penalties),)
        relevance = compute_relevance(correlations, inverse_stds > 0, names, parameters)
        if prior:
            relevance[[is_fitted_to_essays(name) for name in names]] *= reliability
        weighted_matrix = (z_scores * relevance).astype(np.float32).astype(float)
        embedding_columns = sum(map(is_embedding, names))

        # An augmented row is fitted as its difference from its original, times `contrast_scale`.
        contrast_scale = np.sqrt(parameters.augmented_weight * reliability)
        contrasts = sparse.csr_array(
            sparse.diags_array(np.where(is_augmented, contrast_scale, 1))
            - sparse.coo_array(
                (
                    np.full(len(augmented_rows), contrast_scale),
                    (augmented_rows, original_rows[augmented_rows]),
                ),
                (len(targets),) * 2,
            )
        )
        contrast_targets = -contrast_scale * parameters.augmented_margin * score_stds

        # The base model's weight has a normal prior, which adds a mean and a linear kernel.
        base_scores = prior.learner.predict(matrix)[:, 0] if prior else np.zeros(len(matrix))
        base_mean = float(base_scores[is_genuine].mean())
        base_std = max(float(base_scores[is_genuine].std()), _MIN_BASE_STD)
        base_contrasts = contrasts @ ((base_scores - base_mean) / base_std)
        prior_weights = parameters.prior_trust * score_stds
        prior_means = np.outer(base_contrasts, prior_weights)

        def compute_contrast_kernel(left_rows: Ints, right_rows: Ints) -> Floats:
            left_support, right_support = (
                np.union1d(rows, original_rows[rows]) for rows in (left_rows, right_rows)
            )
            kernel = _compute_kernel(
                weighted_matrix[left_support],
                weighted_matrix[right_support],
                parameters.linear_weight,
                embedding_columns,
                parameters.embedding_weight,
            )
            left_contrasts = contrasts[left_rows][:, left_support]
            right_contrasts = contrasts[right_rows][:, right_support]
            contrast_kernel: Floats = left_contrasts @ kernel @ right_contrasts.T
            if prior:
                contrast_kernel += parameters.prior_trust_variance * np.outer(
                    base_contrasts[left_rows], base_contrasts[right_rows]
                )
            return contrast_kernel

        is_fitted = is_genuine | is_augmented
        solution = fit_kernel_ridge(
            compute_contrast_kernel,
            lambda rows, duals: compute_contrast_kernel(np.arange(len(targets)), rows) @ duals,
            np.where(is_augmented[:, None], contrast_targets, centered_scores) - prior_means,
            targets.groups,
            penalties,
            is_fitted,
        )
        predictions = solution.held_out + prior_means
        predictions[augmented_rows] = (
            predictions[original_rows[augmented_rows]]
            + predictions[augmented_rows] / contrast_scale
        )
        trust = prior_weights + parameters.prior_trust_variance * base_contrasts @ solution.duals
        learner = cls(
            lower_bounds=lower_bounds,
            upper_bounds=upper_bounds,
            means=means,
            weights=inverse_stds * relevance,
            training_matrix=weighted_matrix[is_fitted].astype(np.float32),
            duals=(contrasts.T @ solution.duals)[is_fitted],
            intercepts=intercepts,
            linear_weight=parameters.linear_weight,
            embedding_columns=embedding_columns,
            embedding_weight=parameters.embedding_weight,
            base=prior.learner.rescale_output(base_mean, trust / base_std) if prior else None,
        )
        return learner, predictions + intercepts

    def rescale_output(self, offset: float, weights: Floats) -> Self:
        """Return a copy with an output for each of `weights`: (output - `offset`) * weight."""
        duals, intercepts = self.duals * weights, (self.intercepts - offset) * weights
        return self.model_copy(update={"duals": duals, "intercepts": intercepts})

    def predict(self, matrix: Floats) -> Floats:
        """Map `matrix`, of shape (essays, features), to predictions of shape (essays, scores)."""
        kernel = _compute_kernel(
            self._weight_features(matrix),
            self._training_matrix_float64,
            self.linear_weight,
            self.embedding_columns,
            self.embedding_weight,
        )
        predictions: Floats = kernel @ self.duals + self.intercepts
        return predictions + self.base.predict(matrix) if self.base else predictions

    def predict_coalitions(
        self, values: Floats, baseline_values: Floats, family_indices: Ints
    ) -> Floats:
        """Predict the holistic score for every subset of the feature families.

        A Gaussian kernel is a product over the families, and a linear kernel is a sum. So the
        families of the low bits and of the high bits are evaluated separately, and one matrix
        product combines them.

        Args:
            values: An essay's features, of shape (features,).
            baseline_values: The features to use for the families outside a subset.
            family_indices: The index of each feature's family.

        Returns:
            An array of length 2 ** families. Entry n uses `values` for the families whose bits are
            set in n, and `baseline_values` for the rest.
        """
        weighted_pair = self._weight_features(np.array([baseline_values, values]))
        family_count, duals = int(family_indices.max()) + 1, self.duals[:, 0]
        low_count = family_count // 2
        low_bits, high_bits = _list_subsets(low_count), _list_subsets(family_count - low_count)
        halves = [(high_bits, slice(low_count, None)), (low_bits, slice(low_count))]
        is_embedding_column = np.arange(len(values)) >= len(values) - self.embedding_columns
        kernels = [(1.0, ~is_embedding_column)]
        if is_embedding_column.any():
            kernels.append((self.embedding_weight, is_embedding_column))

        predictions = np.full((len(high_bits), len(low_bits)), self.intercepts[0])
        for kernel_weight, column_mask in kernels:
            training_rows = self._training_matrix_float64[:, column_mask]
            pair = weighted_pair[:, column_mask]
            membership = np.eye(family_count)[family_indices[column_mask]]
            # Shapes: (2, families, training rows) and (2, families).
            distances = np.array([(np.square(training_rows - row) @ membership).T for row in pair])
            linear_terms = self.linear_weight * (pair * (duals @ training_rows)) @ membership
            (high_gaussian, high_linear), (low_gaussian, low_linear) = (
                (
                    np.exp(-_sum_over_families(bits, distances[:, half])),
                    _sum_over_families(bits, linear_terms[:, half]),
                )
                for bits, half in halves
            )
            predictions += kernel_weight * (
                (high_gaussian * duals) @ low_gaussian.T + high_linear[:, None] + low_linear
            )
        if self.base:
            base_predictions = self.base.predict_coalitions(values, baseline_values, family_indices)
            predictions += base_predictions.reshape(predictions.shape)
        return predictions.ravel()

    def get_training_features(self) -> Floats:
        """Return the clipped features of the training essays, then of their augmented copies."""
        return divide_or_zero(self._training_matrix_float64, self.weights) + self.means

    def _weight_features(self, matrix: Floats) -> Floats:
        weighted_matrix: Floats = (
            np.clip(matrix, self.lower_bounds, self.upper_bounds) - self.means
        ) * self.weights
        return weighted_matrix

    @cached_property
    def _training_matrix_float64(self) -> Floats:
        return self.training_matrix.astype(float)


def _adjust_moments(
    held_out: Floats, fitted: Floats, is_genuine: Bools, parameters: KernelParameters
) -> Floats:
    """Move the mean and spread of the `held_out` predictions towards those of the `fitted` ones.

    Holding out one of a few essays distorts these moments, on which the calibration rests. The map
    is linear, so the held-out agreement does not change.
    """
    reliability = parameters.compute_reliability(int(is_genuine.sum()))
    samples = np.array([held_out[is_genuine], fitted[is_genuine]])
    means, stds, weights = samples.mean(axis=1), samples.std(axis=1), [reliability, 1 - reliability]
    slopes = divide_or_zero(weights @ stds, stds[0])
    adjusted: Floats = (held_out - means[0]) * slopes + weights @ means
    return adjusted


def _compute_clip_bounds(
    matrix: Floats, is_genuine: Bools, names: Sequence[str], parameters: KernelParameters
) -> tuple[Floats, Floats]:
    """Return each feature's clip bounds, which for a padding feature span only high values."""
    is_padding = np.isin(names, list_padding_features())
    lower_bounds, upper_bounds = np.quantile(matrix[is_genuine], parameters.clip_quantiles, axis=0)
    lower_bounds[is_padding] = np.quantile(
        matrix[is_genuine][:, is_padding], parameters.padding_quantile, axis=0
    )
    upper_bounds[is_padding] = np.quantile(
        matrix[:, is_padding], parameters.clip_quantiles[1], axis=0
    )
    return lower_bounds, upper_bounds


def compute_relevance(
    correlations: Floats, has_variance: Bools, names: Sequence[str], parameters: KernelParameters
) -> Floats:
    """Return each z-score's weight, from `correlations` of shape (features, scores)."""
    is_embedding_column = np.array([is_embedding(name) for name in names])
    # From a fine-tuned score and the embedding together, the learner could infer a held-out essay's
    # own score. So the features of adjustments get no weight.
    is_adjustment_column = np.array([is_adjustment(name) for name in names])
    relevance: Floats = np.abs(correlations).mean(axis=1) + parameters.relevance_floor
    relevance[np.isin(names, list_padding_features())] = parameters.padding_relevance
    is_weighted = has_variance & ~(is_embedding_column | is_adjustment_column)
    relevance = relevance**parameters.relevance_power * is_weighted
    variance = float(np.square(relevance).sum())
    relevance *= np.sqrt(parameters.total_variance / max(variance, 1e-9))
    relevance[is_embedding_column] = np.sqrt(
        parameters.embedding_variance / max(int(is_embedding_column.sum()), 1)
    )
    return relevance


def _list_subsets(bit_count: int) -> Floats:
    """Return a 0/1 matrix of shape (2 ** bit_count, bit_count), whose row n is the bits of n."""
    bits: Floats = (np.arange(2**bit_count)[:, None] >> np.arange(bit_count) & 1).astype(float)
    return bits


def _sum_over_families(bits: Floats, term_pair: Floats) -> Floats:
    """For each row of `bits`, sum `term_pair[1]` at set bits and `term_pair[0]` elsewhere."""
    sums: Floats = (1 - bits) @ term_pair[0] + bits @ term_pair[1]
    return sums


def _compute_kernel(
    left: Floats,
    right: Floats,
    linear_weight: float,
    embedding_columns: int,
    embedding_weight: float,
) -> Floats:
    """Return the kernel on the ordinary features, plus the weighted kernel on the embedding."""
    boundary = left.shape[1] - embedding_columns
    kernel = compute_gaussian_linear_kernel(left[:, :boundary], right[:, :boundary], linear_weight)
    if embedding_columns:
        kernel += embedding_weight * compute_gaussian_linear_kernel(
            left[:, boundary:], right[:, boundary:], linear_weight
        )
    return kernel


def compute_gaussian_linear_kernel(left: Floats, right: Floats, linear_weight: float) -> Floats:
    """Return exp(-|x - y|^2) + linear_weight * x.y, for each row x of `left` and y of `right`."""
    products: Floats = left @ right.T
    exponent = 2 * products
    exponent -= np.einsum("ij,ij->i", left, left)[:, None]
    exponent -= np.einsum("ij,ij->i", right, right)
    products *= linear_weight
    products += np.exp(exponent, out=exponent)
    return products
