"""A pod's `resourceClaims` that the API server accepts and Moorage does not."""

TOO_MANY_CLAIMS = [{"name": f"c{index}", "resourceClaimName": "gpu"} for index in range(33)]
