"""Judges: functions and models that score tasks for what rules cannot see."""
