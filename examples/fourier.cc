// An FFT plan that is made once, and passed to a forward and an inverse op. Link it with fftw3f.

#include <ferrule/ferrule.h>
#include <fftw3.h>

#include <memory>
#include <vector>

using namespace ferrule;

using Wave = Complex<float>;

class Plan {
 public:
  explicit Plan(int n)
      : n_(n), forward_(measured(FFTW_FORWARD)), inverse_(measured(FFTW_BACKWARD)) {}

  /// FFTW lets several threads run one plan, each on its own arrays.
  void run(bool is_forward, Out<Wave, "n"> wave) const {
    require(wave.size() == n_, "the plan is for another length");
    fftwf_execute_dft((is_forward ? forward_ : inverse_).get(), cast(wave.data()),
                      cast(wave.data()));
  }

 private:
  using Owned = std::unique_ptr<fftwf_plan_s, decltype(&fftwf_destroy_plan)>;

  static fftwf_complex* cast(Wave* wave) { return reinterpret_cast<fftwf_complex*>(wave); }

  Owned measured(int sign) const {
    std::vector<Wave> trial(n_);
    fftwf_plan plan = fftwf_plan_dft_1d(n_, cast(trial.data()), cast(trial.data()), sign,
                                        FFTW_MEASURE | FFTW_UNALIGNED);
    require(plan != nullptr, "FFTW has no plan for this length");
    return {plan, fftwf_destroy_plan};
  }

  int n_;
  Owned forward_, inverse_;
};

FERRULE_OBJECT Plan plan_for(int n) { return Plan(n); }

FERRULE_FUNCTION void forward(const Plan& plan, InOut<Wave, "n"> wave) { plan.run(true, wave); }

FERRULE_FUNCTION void inverse(const Plan& plan, InOut<Wave, "n"> wave) {
  plan.run(false, wave);
  for (Wave& each : wave) each /= static_cast<float>(wave.size());
}
