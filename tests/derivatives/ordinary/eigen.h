// Eigen's types of fixed size.

#include <Eigen/Cholesky>
#include <Eigen/Geometry>
#include <Eigen/LU>

using Vector = Eigen::Matrix<T, 3, 1>;
using Matrix = Eigen::Matrix<T, 3, 3>;
using Mapped = Eigen::Map<const Vector>;

inline Matrix positive(const T* x) {
  const Eigen::Map<const Eigen::Matrix<T, 3, 2>> tall(x);
  return tall * tall.transpose() + Matrix::Identity();
}

CASE(products) {
  return Mapped(x).cross(Mapped(x + 3)).normalized().dot(positive(x) * Mapped(x + 5)) +
         Mapped(x).norm() + Mapped(x + 1).cwiseAbs().maxCoeff();
}

CASE(inverses) { return positive(x).inverse().sum() + positive(x + 1).determinant(); }

CASE(cholesky) { return positive(x).llt().solve(Mapped(x + 5)).sum(); }

CASE(pivoting) { return positive(x).partialPivLu().solve(Mapped(x + 5)).sum(); }

CASE(quaternions) {
  const Eigen::Quaternion<T> q = Eigen::Quaternion<T>(x[0], x[1], x[2], x[3]).normalized();
  const Eigen::Quaternion<T> turn(Eigen::AngleAxis<T>(x[4], Vector::UnitZ()));
  return ((q * turn) * Mapped(x + 5)).x() + q.slerp(T(0.25), turn).toRotationMatrix()(0, 1);
}
