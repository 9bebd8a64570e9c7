#include <backend/eigen/threads/cores.hpp>
#include <filesystem>
#include <thread>

#include "../support/support.hpp"

namespace test {

TEST_CASE("threads: a control group's quota limits the default number") {
  int made = 0;
  const auto cores_with = [&](const std::vector<std::pair<std::string, std::string>>& files) {
    const std::string root = "system" + std::to_string(++made);
    for (const auto& [path, contents] : files) {
      std::filesystem::create_directories(std::filesystem::path(scratch_path(root + path)).parent_path());
      write_file(root + path, contents);
    }
    return detail::cpu::within_quota(64, scratch_path(root).c_str());
  };
  const std::string own = "/proc/self/cgroup";
  CHECK(cores_with({}) == 64);
  CHECK(cores_with({{own, "0::/\n"}, {"/sys/fs/cgroup/cpu.max", "max 100000\n"}}) == 64);
  CHECK(cores_with({{own, "0::/\n"}, {"/sys/fs/cgroup/cpu.max", "250000 100000\n"}}) == 3);
  CHECK(cores_with({{own, "0::/\n"}, {"/sys/fs/cgroup/cpu.max", "1000 100000\n"}}) == 1);
  CHECK(cores_with({{own, "0::/\n"}, {"/sys/fs/cgroup/cpu.max", "9900000 100000\n"}}) == 64);
  CHECK(cores_with({{own, "0::/pods/one\n"},
                    {"/sys/fs/cgroup/pods/cpu.max", "400000 100000\n"},
                    {"/sys/fs/cgroup/pods/one/cpu.max", "600000 100000\n"}}) == 4);
  // Version 1 shows a container its own group at the top, under a name that is not there.
  for (const auto& [quota, cores] : {std::pair("200000\n", 2), std::pair("-1\n", 64)}) {
    CHECK(cores_with({{own, "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n"},
                      {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                      {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}) == cores);
  }

  const auto version_1 = [&](const std::string& controllers, const std::string& mounts, const std::string& folder) {
    return cores_with({{own, "10:cpuset:/other\n4:" + controllers + ":/jobs/a:b/step\n0::/\n"},
                       {"/proc/self/mountinfo", mounts},
                       {folder + "/cpu.cfs_quota_us", "300000\n"},
                       {folder + "/cpu.cfs_period_us", "100000\n"}});
  };
  const auto mount = [](const std::string& top, const std::string& point, const std::string& controllers) {
    return "31 25 0:27 " + top + " " + point + " rw,nosuid shared:9 - cgroup cgroup rw," + controllers + "\n";
  };
  std::string others;
  while (others.size() < 10'000) others += "22 1 8:1 / /disk rw - ext4 /dev/sda1 rw\n";
  for (const std::string controllers : {"cpu", "cpuacct,cpu", "cpu,cpuacct", "cpuset,cpu,memory"}) {
    CAPTURE(controllers);
    const std::string usual = "/sys/fs/cgroup/" + controllers;
    CHECK(version_1(controllers, "", usual + "/jobs") == 3);
    CHECK(version_1(controllers, others + mount("/", usual, controllers), usual + "/jobs/a:b/step") == 3);
    CHECK(version_1(controllers, mount("/", "/my\\040groups", controllers), "/my groups/jobs") == 3);
    CHECK(version_1(controllers, mount("/jobs/a:b", "/own", controllers), "/own/step") == 3);
    CHECK(version_1(controllers, mount("/jobs/a", "/foreign", controllers), "/foreign") == 64);
  }
  CHECK(version_1("cpuacct", mount("/", "/counts", "cpuacct"), "/counts") == 64);
  CHECK(cores_with({{own, "0::/job\n"},
                    {"/proc/self/mountinfo", "30 25 0:26 / /unified rw - cgroup2 none rw,nsdelegate\n"},
                    {"/unified/job/cpu.max", "200000 100000\n"}}) == 2);
}

TEST_CASE("threads: the affinity mask limits the default number") {
  int found = 0;
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) == 0) found = detail::cpu::core_count();
  }).join();
  CHECK(found == 1);
}

}  // namespace test
