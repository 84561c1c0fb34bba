"""`ng-kalman`: slopes from a few probes of one pattern, fed to an extended Kalman filter."""
