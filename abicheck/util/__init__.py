"""Small helpers for files, processes and progress. They know nothing of ABIs."""
