"""Matching on pools that stay in their files.

Passes over the files learn the method's statistics from every unit, and choose the controls to
hold. The method then runs on those as on any sample. Start at `match.py`.
"""
