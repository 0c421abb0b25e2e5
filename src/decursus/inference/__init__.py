"""MCMC-SAEM, posterior draws, likelihood and standard errors for any log density."""
