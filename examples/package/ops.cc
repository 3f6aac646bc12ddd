// The ops of the package `orbits`.

#include <ferrule/ferrule.h>

using namespace ferrule;

/// The eccentric anomaly of an orbit, from its mean anomaly and its eccentricity.
template <class T>
FERRULE_KERNEL void eccentric_anomaly(In<T> mean, In<T> ecc, Out<T> anomaly) {
  T e = mean + ecc * sin(mean);
  for (int step = 0; step < 4; ++step) e += (mean - e + ecc * sin(e)) / (1 - ecc * cos(e));
  anomaly = e;
}
