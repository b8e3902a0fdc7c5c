"""The Kalman core that every filter is built on: the EKF, motion models, the IMM and assignment."""
