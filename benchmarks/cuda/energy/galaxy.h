// The input, its octree and the reference forces, all made on the host.
#pragma once
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "nbody.h"

struct Galaxy {
  int bodies;
  double width = 0;
  std::vector<Body<double>> nodes;
  std::vector<int> children, order;

  // A Plummer sphere. Its numbers are exact in single precision, so both precisions solve the same problem.
  explicit Galaxy(int bodies) : bodies(bodies), order(bodies) {
    std::mt19937_64 random(bodies);
    auto uniform = [&] { return (random() >> 11) * 0x1p-53; };
    for (int i = 0; i < bodies; i++) {
      double radius = 3 * M_PI / 16 / std::sqrt(std::pow(0.999 * uniform(), -2.0 / 3) - 1);
      double z = 2 * uniform() - 1, angle = 2 * M_PI * uniform(), across = radius * std::sqrt(1 - z * z);
      nodes.push_back({float(across * std::cos(angle)), float(across * std::sin(angle)), float(radius * z),
                       float((0.5 + uniform()) / bodies)});
      width = std::max(width, 2 * radius);
    }
    std::iota(order.begin(), order.end(), 0);
    add_cell(order.data(), order.data() + bodies, {0, 0, 0}, 0);
  }

  // The direct sum, in double precision.
  Body<double> acceleration(int index) const {
    Body<double> sum{}, on = nodes[index];
    for (int k = 0; k < bodies; k++) {
      double x = nodes[k].x - on.x, y = nodes[k].y - on.y, z = nodes[k].z - on.z;
      double distance2 = x * x + y * y + z * z + SOFTENING * SOFTENING;
      double scale = nodes[k].mass / (distance2 * std::sqrt(distance2));
      sum.x += x * scale, sum.y += y * scale, sum.z += z * scale;
    }
    return sum;
  }

 private:
  int add_cell(int* first, int* last, std::array<double, 3> centre, int depth) {
    if (depth == MAX_DEPTH) throw std::runtime_error("two bodies are too close for the tree");
    int node = nodes.size(), slot = children.size();
    nodes.emplace_back();
    children.resize(slot + ROW, -1);
    Body<double> total{};
    for (int octant = 0; octant < 8; octant++) {
      int* end = std::partition(first, last, [&](int i) {
        return (nodes[i].x > centre[0]) + 2 * (nodes[i].y > centre[1]) + 4 * (nodes[i].z > centre[2]) == octant;
      });
      if (end == first) continue;
      auto inner = centre;
      for (int axis = 0; axis < 3; axis++) inner[axis] += std::ldexp(octant >> axis & 1 ? width : -width, -depth - 2);
      int child = end - first == 1 ? *first : add_cell(first, end, inner, depth + 1);
      children[slot++] = child, first = end;
      auto [x, y, z, mass] = nodes[child];
      total.x += x * mass, total.y += y * mass, total.z += z * mass, total.mass += mass;
    }
    nodes[node] = {total.x / total.mass, total.y / total.mass, total.z / total.mass, total.mass};
    return node;
  }
};
