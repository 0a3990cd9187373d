// Objects of several classes for `tracer inspect`, of which some have been deleted.
#include <memory>
#include <vector>

#include "common.h"

namespace app {
struct Base { virtual ~Base() {} };
struct Named { virtual int name() { return 1; } };
struct Session : Base, Named { char state[1000] = {1}; };
template <class T> struct Box : Base { T value{}; };
struct Plain { char state[200] = {1}; };
}

int main() {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    std::vector<app::Base *> sessions, boxes;
    std::vector<std::shared_ptr<app::Plain>> shared;
    for (int at = 0; at < 6000; at++) {
        sessions.push_back(new app::Session);
        boxes.push_back(new app::Box<int>);
        shared.push_back(std::make_shared<app::Plain>());
    }
    for (int at = 0; at < 6000; at += 3) delete sessions[at], delete boxes[at], delete boxes[at + 1], shared[at].reset();
    say("ready\n");
    await_input();
    _exit(0);
}
