"""Simulated scenes with truth. They share no motion code with the tracker."""
