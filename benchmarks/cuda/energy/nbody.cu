// Runs versions of the two n-body force kernels, and checks each one's forces against a direct sum.
//
//   ./nbody [--measure SETTLE_S UPDATES] CODE:BODIES:PRECISION:SWITCHES...      as in bh:4000:single:63
//
// CODE is nb or bh; SWITCHES is the sum of the bits in nbody.h. Without --measure each is launched once.
#include <cstring>
#include <map>
#include <optional>
#include <string>

#include "galaxy.h"
#include "meter.h"

constexpr int CHECKED_BODIES = 128, BLOCKS_PER_SM = 3;

template <class Real>
struct Input {
  Problem<Real> problem;
  std::map<int, Body<double>> reference;

  Input(Code code, int bodies) {
    Galaxy galaxy(bodies);
    std::vector<Body<Real>> nodes;
    for (auto [x, y, z, mass] : galaxy.nodes) nodes.push_back({Real(x), Real(y), Real(z), Real(mass)});
    int tiles = (bodies + TILE - 1) / TILE;
    int slices = code == ALL_PAIRS ? std::clamp(BLOCKS_PER_SM * sm_count() / tiles, 1, tiles) : 1;
    double reach = galaxy.width / 2 / OPENING_ANGLE;
    problem = {bodies, slices, on_device(nodes), on_device(galaxy.children), on_device(galaxy.order),
               Real(reach * reach), Real(SOFTENING * SOFTENING), on_device(std::vector<Body<Real>>(bodies * slices))};
    for (long k = 0; k < CHECKED_BODIES; k++) {
      int index = k * (bodies - 1) / (CHECKED_BODIES - 1);
      reference[index] = galaxy.acceleration(index);
    }
  }

  size_t output_bytes() const { return sizeof(Body<Real>) * problem.bodies * problem.slices; }

  // The norm of the error over that of the reference; not a number if any output was left unwritten.
  double error() const {
    std::vector<Body<Real>> found(problem.bodies * problem.slices);
    CHECK(cudaMemcpy(found.data(), problem.accelerations, output_bytes(), cudaMemcpyDeviceToHost));
    for (auto& body : found)
      if (!std::isfinite(body.x + body.y + body.z)) return NAN;
    double wrong = 0, whole = 0;
    for (auto [index, left] : reference) {
      whole += left.x * left.x + left.y * left.y + left.z * left.z;
      for (size_t at = index; at < found.size(); at += problem.bodies)
        left.x -= found[at].x, left.y -= found[at].y, left.z -= found[at].z;
      wrong += left.x * left.x + left.y * left.y + left.z * left.z;
    }
    return std::sqrt(wrong / whole);
  }
};

template <class Real>
bool run(const char* version, Code code, int bodies, int switches, std::optional<Meter>& meter) {
  static std::map<std::pair<Code, int>, Input<Real>> inputs;
  Input<Real>& input = inputs.try_emplace({code, bodies}, code, bodies).first->second;
  Problem<Real>& problem = input.problem;
  const void* kernel = (switches & FTZ ? kernel_of<1, Real> : kernel_of<0, Real>)(code, switches, problem);
  int threads = code == ALL_PAIRS ? TILE : TREE_BLOCK;
  auto launch = [&](cudaStream_t stream) {
    void* arguments[] = {&problem};
    dim3 grid((bodies + threads - 1) / threads, problem.slices);
    CHECK(cudaLaunchKernel(kernel, grid, threads, arguments, 0, stream));
  };
  CHECK(cudaMemset(problem.accelerations, 0xff, input.output_bytes()));
  launch(nullptr);
  double error = input.error();
  printf("%s,%.3g", version, error);
  if (meter) printf(","), meter->repeating(launch).print();
  printf("\n"), fflush(stdout);
  // Barnes-Hut approximates by design; all pairs only rounds.
  return error < (code == BARNES_HUT ? 1e-2 : sizeof(Real) == 4 ? 1e-4 : 1e-12);
}

int main(int count, char** words) {
  std::optional<Meter> meter;
  int next = 1, wrong = 0;
  if (count > 3 && !strcmp(words[1], "--measure")) meter.emplace(atof(words[2]), atoi(words[3])), next = 4;
  printf("version,force_error%s%s\n", meter ? "," : "", meter ? Reading::COLUMNS : "");
  for (; next < count; next++) {
    char code[3], precision[7];
    int bodies, switches;
    bool parsed = sscanf(words[next], "%2[a-z]:%d:%6[a-z]:%d", code, &bodies, precision, &switches) == 4;
    if (!parsed || (strcmp(code, "nb") && strcmp(code, "bh")) || bodies < 2 || switches < 0 || switches >= VERSIONS ||
        (strcmp(precision, "single") && strcmp(precision, "double")))
      return fprintf(stderr, "%s is not a version such as bh:4000:single:63\n", words[next]), 2;
    auto in_precision = strcmp(precision, "single") ? run<double> : run<float>;
    wrong += !in_precision(words[next], strcmp(code, "nb") ? BARNES_HUT : ALL_PAIRS, bodies, switches, meter);
  }
  if (wrong) fprintf(stderr, "%d versions gave wrong forces\n", wrong);
  return wrong > 0;
}
