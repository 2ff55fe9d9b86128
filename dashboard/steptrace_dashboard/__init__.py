"""Streamlit pages and Plotly charts over the service interface."""
