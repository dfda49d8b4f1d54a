#include "kernels/format/weight_parcel.h"

#include <algorithm>
#include <cstring>

#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels {

using Parcel = WeightParcel;
constexpr int kWarpThreads = 32;

void ParcelPacker::Add(int row, int column, float weight) {
  // A warp stores one weight of each of its packets at once. If a packet holds the next four cells
  // of a memory bank, and the banks take turns, few stores wait for each other.
  Strip& strip = strips_[row / Parcel::kStripRows];
  const uint32_t spot = Parcel::SpotOf(row, column), bank = spot / 4 % kBanks;
  const uint32_t turn = strip.in_bank[bank]++ / Parcel::kPacketWeights * kBanks + bank;
  strip.cells.push_back({turn << 16 | spot, weight});
}

bool ParcelPacker::Pack(std::vector<Parcel::Block>& parcels) {
  const auto packets_left = [](const Strip& strip) -> int {
    return DivideUp(strip.cells.size() - strip.packed, Parcel::kPacketWeights);
  };
  const auto packets_with = [&](int most) {
    int packets = 0;
    for (const Strip& strip : strips_) packets += std::min(packets_left(strip), most);
    return packets;
  };
  int most = RoundUp(Parcel::kMostPackets / 2, kWarpThreads);
  while (packets_with(most) > Parcel::kMostPackets) most -= kWarpThreads;

  const int packets = packets_with(most);
  const size_t first_block = parcels.size();
  parcels.resize(first_block + Parcel::kLabelBlocks + DivideUp(3 * packets, 2));
  const auto put = [&](size_t offset, auto value) {
    std::memcpy(reinterpret_cast<char*>(&parcels[first_block]) + offset, &value, sizeof(value));
  };
  uint16_t weights_offset = Parcel::kLabelBlocks * sizeof(Parcel::Block);
  uint16_t spots_offset = weights_offset + packets * sizeof(Parcel::Block);
  for (int s = 0; s < Parcel::kStrips; ++s) {
    Strip& strip = strips_[s];
    if (strip.packed == 0) {
      std::ranges::sort(strip.cells, {}, &Cell::turn_and_spot);
      strip.cells.resize(RoundUp(std::ssize(strip.cells), Parcel::kPacketWeights));
    }
    const uint16_t own = std::min(packets_left(strip), most);
    const bool alone =
        strip.cells.size() <= size_t{kWarpThreads} * Parcel::kPacketWeights && strip.packed == 0;
    put(s * sizeof(Parcel::Label), Parcel::Label{weights_offset, spots_offset, own, alone});
    for (int i = 0; i < own * Parcel::kPacketWeights; ++i) {
      const Cell& cell = strip.cells[strip.packed++];
      put(weights_offset, cell.weight);
      put(spots_offset, static_cast<uint16_t>(cell.turn_and_spot));
      weights_offset += sizeof(float), spots_offset += sizeof(uint16_t);
    }
  }
  if (packets_with(1) > 0) return true;
  for (Strip& strip : strips_) strip.cells.clear(), strip.in_bank = {}, strip.packed = 0;
  return false;
}

}  // namespace tilegraph::kernels
