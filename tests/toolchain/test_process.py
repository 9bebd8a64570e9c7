"""What holds for a whole process, and under the README's own compiler line."""

import pytest
from compilers import attempt, build, output_of

README_FLAGS = ["-O2", "-march=native"]
HEAD = "#include <iostream>\n#include <tenon.hpp>\nusing namespace tenon;\n"


def source(folder, name, code):
    (folder / name).write_text(HEAD + code)
    return folder / name


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only", "-funsafe-math-optimizations"])
def test_flags_that_give_up_ieee_arithmetic_are_refused(flag, tmp_path):
    result = attempt("g++", flag, "-E", "-o", "/dev/null", source(tmp_path, "fast.cpp", ""))
    assert result.returncode != 0
    assert "remove -ffast-math" in result.stderr


def test_an_assignment_that_would_change_nothing_does_not_compile(tmp_path):
    code = """
        tensor<float, shape<4>> a, b;
        nn::parameter<shape<4>> w;
        template <class To, class From> constexpr bool takes = std::is_assignable_v<To, From>;
        using part = decltype(slice<0, 0, 2>(a));
        using half = decltype(value(slice<0, 0, 2>(a)));
        static_assert(!takes<part, part> && !takes<decltype(a + b), decltype(a + b)> && !takes<half, part>);
        static_assert(!takes<decltype(w.get()), decltype((a))> && !takes<decltype(w.get()(0)), float>);
        template <class X> constexpr bool adds = requires { std::declval<X>() += 1; };
        static_assert(!adds<decltype(w.get())> && adds<decltype((a))> && adds<decltype(view<shape<2>>(a.data()))>);
        static_assert(takes<part&, part> && takes<half&, part> && takes<decltype(view<shape<2>>(a.data())), part>);
        """
    build("g++", "-fsyntax-only", source(tmp_path, "assign.cpp", code))


def test_constants_survive_and_each_run_has_a_seed_of_its_own(tmp_path):
    """GCC 12.2 with AVX-512 would repeat the ones over the zeros."""
    code = """
        int main(int count, char** words) {
          if (count > 1) manual_seed(std::stoull(words[1]));
          const std::vector<double> plain{1, 1, 0, 0};
          const tensor<float, shape<8>> held{1, 1, 1, 1, 0, 0, 0, 0};
          std::cout << view(plain) << held << '\\n' << initial_seed() << '\\n' << rand<double, shape<3>>() << '\\n';
        }"""
    build("g++", *README_FLAGS, source(tmp_path, "seeds.cpp", code), "-o", tmp_path / "seeds")
    first, second = (output_of(tmp_path / "seeds").splitlines() for _ in range(2))
    assert first[0] == "[1, 1, 0, 0][1, 1, 1, 1, 0, 0, 0, 0]"
    assert first[2] != second[2]
    assert output_of(tmp_path / "seeds", first[1]).splitlines() == first


def test_hidden_libraries_share_the_seed_and_the_threads_and_a_child_gets_its_own(tmp_path):
    library = """
        extern "C" __attribute__((visibility("default"))) float NAME(bool seeds) {
          if (seeds) manual_seed(7);
          static auto twice = inference(backend::eigen, [](auto x) { return x * 2; }, {.threads = 3});
          return twice(rand<float, shape<1 << 18>>())(0);
        }"""
    (tmp_path / "main.cpp").write_text("""
        #include <sys/wait.h>
        #include <unistd.h>
        #include <filesystem>
        #include <iostream>
        extern "C" float first(bool), second(bool);
        long threads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }
        int main() {
          const float one = first(true), two = second(false);
          std::cout << (second(true) == one && first(false) == two) << ' ' << threads() << ' ' << std::flush;
          if (fork() == 0) std::cout << (first(true) == one) << ' ' << threads();
          wait(nullptr);
        }""")
    libraries = [tmp_path / f"lib{name}.so" for name in ("first", "second")]
    for path in libraries:
        flags = ["-fvisibility=hidden", "-fPIC", "-shared", f"-DNAME={path.stem[3:]}"]
        build("g++", *flags, source(tmp_path, "library.cpp", library), "-o", path)
    build("g++", tmp_path / "main.cpp", *libraries, "-o", tmp_path / "main")
    assert output_of(tmp_path / "main") == "1 3 1 3"


def test_a_child_can_call_a_program_that_another_thread_was_in(tmp_path):
    code = """
        #include <sys/wait.h>
        int main() {
          auto twice = inference(backend::eigen, [](auto x) { return x * 2; }, {.threads = 1});
          const auto ones = full<float, shape<1 << 16>>(1);
          twice(ones);
          std::jthread busy([&](std::stop_token end) { while (!end.stop_requested()) twice(ones); });
          for (int child = 0; child < 20; ++child) {
            if (fork() == 0) {
              alarm(10);
              std::cout << twice(ones)(0) << ' ' << initial_seed() << std::endl;
              _exit(0);
            }
            wait(nullptr);
          }
        }"""
    build("g++", source(tmp_path, "children.cpp", code), "-o", tmp_path / "children")
    lines = output_of(tmp_path / "children").splitlines()
    assert [line.split()[0] for line in lines] == ["2"] * 20
    assert len(set(lines)) == 20
