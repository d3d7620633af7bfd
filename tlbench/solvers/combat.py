"""ComBat (Johnson, Li and Rabinovic, 2007): empirical Bayes estimates of each site's location and scale."""

from typing import NamedTuple

import numpy as np

from tlbench.utils.arrays import Array

_MAX_ITERATIONS = 1000
_TOLERANCE = 1e-6  # on the relative change of the posterior variances


class PooledModel(NamedTuple):
    """The linear model of the features at an average site."""

    mean: Array  # (n_features,)
    covariate_coefficients: Array  # (n_covariates, n_features)
    pooled_std: Array  # (n_features,) 0 for a feature that is constant within sites

    @classmethod
    def from_samples(cls, X: Array, site_indicators: Array, covariates: Array) -> "PooledModel":
        """Fit the model by least squares.

        Parameters
        ----------
        X : (n_samples, n_features)
        site_indicators : (n_samples, n_sites)
            One-hot encoded sites.
        covariates : (n_samples, n_covariates)
            The covariates whose effects are preserved.
        """
        site_count = site_indicators.shape[1]
        predictors = np.hstack([site_indicators, covariates])
        coefficients = np.linalg.pinv(predictors) @ X
        pooled_std = np.sqrt(((X - predictors @ coefficients) ** 2).mean(axis=0))
        pooled_std[pooled_std <= 1e-10 * np.abs(X).max(axis=0)] = 0
        mean = site_indicators.mean(axis=0) @ coefficients[:site_count]
        return cls(mean, coefficients[site_count:], pooled_std)

    def predict_features(self, covariates: Array) -> Array:
        """Return the expected features (n_samples, n_features) for `covariates` (n_samples, n_covariates)."""
        return self.mean + covariates @ self.covariate_coefficients


def estimate_site_effects(residuals: Array, pooled_std: Array) -> tuple[Array, Array]:
    """Estimate the additive and the multiplicative effect of one site.

    Parameters
    ----------
    residuals : (n_samples, n_features)
        The site's rows minus their expected values under the pooled model.
    pooled_std : (n_features,)

    Returns
    -------
    shift, scale : (n_features,)
    """
    is_varying = pooled_std > 0
    Z = residuals[:, is_varying] / pooled_std[is_varying]
    locations = Z.mean(axis=0)
    variances = Z.var(axis=0, ddof=1)
    variances[variances == 0] = 1
    if is_varying.sum() > 1 and np.ptp(variances) > 0:
        locations, variances = _compute_posterior(Z, locations, variances)

    shift = residuals.mean(axis=0)
    shift[is_varying] = locations * pooled_std[is_varying]
    scale = np.ones(len(pooled_std))
    scale[is_varying] = np.sqrt(variances)
    return shift, scale


def _compute_posterior(Z: Array, sample_means: Array, sample_variances: Array) -> tuple[Array, Array]:
    """Return the posterior locations and variances of the columns of Z, by fixed-point iteration.

    The prior is normal for the locations and inverse gamma for the variances, with moments taken over the features.
    """
    n = len(Z)
    prior_mean = sample_means.mean()
    prior_variance = sample_means.var(ddof=1)
    prior_shape = sample_variances.mean() ** 2 / sample_variances.var(ddof=1) + 2
    prior_rate = sample_variances.mean() * (prior_shape - 1)
    sums_of_squares = ((Z - sample_means) ** 2).sum(axis=0)

    variances = sample_variances
    for _ in range(_MAX_ITERATIONS):
        locations = (n * prior_variance * sample_means + variances * prior_mean) / (n * prior_variance + variances)
        posterior_rate = prior_rate + (sums_of_squares + n * (sample_means - locations) ** 2) / 2
        previous_variances = variances
        variances = posterior_rate / (n / 2 + prior_shape - 1)
        if np.abs(variances / previous_variances - 1).max() < _TOLERANCE:
            break
    return locations, variances
