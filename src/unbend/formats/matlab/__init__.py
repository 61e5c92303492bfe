"""MATLAB `.mat` files."""
