"""The neural method compared with the ensemble: agreement, speed, reproducibility and gaming."""
