"""The filter, selection and diversification stages of `models.pipeline`."""
