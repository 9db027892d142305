"""Matching on one score, in about the time of a sort.

A line has so many tied optima that the general solver wanders among them. But some optimum always
pairs the units that it chooses in sorted order, which leaves only the choice to be made.
"""
