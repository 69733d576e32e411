"""Study files, sweeps and the result cache."""
