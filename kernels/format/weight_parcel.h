#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace tilegraph::kernels {

// Some weights of a stage, as they travel to shared memory. Each of the stage's eight strips has
// its own packets, and a packet is four weights with the spots where they go.
//
//   a Label for each strip | a block of weights for each packet | half a block of spots for each
struct WeightParcel {
  static constexpr int kStrips = 8, kStripRows = 16;
  static constexpr int kPacketWeights = 4;
  static constexpr int kMostPackets = 304;

  struct alignas(16) Block {
    uint32_t words[4];
  };
  static constexpr int kLabelBlocks = kStrips / 2;
  static constexpr int kMostBlocks = kLabelBlocks + kMostPackets * 3 / 2;

  struct alignas(8) Label {
    uint16_t weights_offset, spots_offset;  // in bytes
    uint16_t packets;
    uint16_t alone;  // they are all of the strip's in this stage, and no more than a warp's threads
  };

  // A spot is the offset in bytes of a 16-bit cell, where a strip's A registers lie step by step,
  // and within a step thread by thread.
  static constexpr int SpotOf(int row, int column) {
    return column / 16 * 512 + row % 8 * 64 + column % 8 / 2 * 16 + column / 8 % 2 * 8 +
           row / 8 % 2 * 4 + column % 2 * 2;
  }
  static constexpr int RowOf(int spot) { return spot / 64 % 8 + spot / 4 % 2 * 8; }
  static constexpr int ColumnOf(int spot) {
    return spot / 512 * 16 + spot / 8 % 2 * 8 + spot / 16 % 4 * 2 + spot / 2 % 2;
  }
  static constexpr int kNoSpot = 2048;  // lies past the cells, and fills a packet

  // Calls visit(column of the stage, weight) for those in one row of the window.
  template <typename Visit>
  static constexpr void ForEachWeight(const Block* parcel, int row, Visit visit) {
    if (row >= kStrips * kStripRows) return;
    const auto word = [&](int index) { return parcel[index / 4].words[index % 4]; };
    const int strip = row / kStripRows;
    const auto label = std::bit_cast<Label>(std::array{word(2 * strip), word(2 * strip + 1)});
    for (int i = 0; i < label.packets * kPacketWeights; ++i) {
      const int spot = word(label.spots_offset / 4 + i / 2) >> i % 2 * 16 & 0xFFFF;
      if (spot == kNoSpot || RowOf(spot) != row % kStripRows) continue;
      visit(ColumnOf(spot), std::bit_cast<float>(word(label.weights_offset / 4 + i)));
    }
  }
};

// Packs the weights of one stage after another.
class ParcelPacker {
 public:
  void Add(int row, int column, float weight);

  // Appends one parcel of what has been added, and returns whether any of that is left.
  bool Pack(std::vector<WeightParcel::Block>& parcels);

 private:
  static constexpr int kBanks = 32;
  struct Cell {
    uint32_t turn_and_spot = WeightParcel::kNoSpot;
    float weight = 0;
  };
  struct Strip {
    std::vector<Cell> cells;
    std::array<uint8_t, kBanks> in_bank{};
    size_t packed = 0;
  };

  std::array<Strip, WeightParcel::kStrips> strips_;
};

}  // namespace tilegraph::kernels
