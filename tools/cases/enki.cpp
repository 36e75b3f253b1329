// Enki's Khepera among fixed obstacles, for enki.py. Callers speak in millimetres, and Enki in centimetres.

#include <enki/robots/khepera/Khepera.h>

#include <algorithm>
#include <vector>

namespace {

constexpr double MM = 0.1;
constexpr double FACE = 0.02;   // Enki takes only convex solids, so each flat face is a slab of this thickness.
constexpr double HEIGHT = 10;   // above the sensors
constexpr double FIXED = -1;    // the mass of what cannot be pushed
constexpr double IN_SIGHT = 15; // from the robot's centre; its sensors see 12
constexpr int SUBSTEPS = 10;

// Enki does not forget what a ray hit before, and keeps the rays to itself and its heirs.
struct Rays : Enki::IRSensor {
    static void clear(Enki::IRSensor &sensor) {
        auto &distances = sensor.*&Rays::rayDists, &values = sensor.*&Rays::rayValues;
        std::fill(distances.begin(), distances.end(), sensor.getRange());
        std::fill(values.begin(), values.end(), 0);
    }
};

struct Robot : Enki::Khepera {
    bool touched = false;
    Enki::IRSensor *const sensors[8] = {&infraredSensor0, &infraredSensor1, &infraredSensor2, &infraredSensor3,
                                        &infraredSensor4, &infraredSensor5, &infraredSensor6, &infraredSensor7};

    // Enki would take up new speeds at the end of a step, and so obey a whole period late.
    void obey(double seconds) { Khepera::controlStep(seconds); }
    void controlStep(double) override {}
    void collisionEvent(PhysicalObject *) override { touched = true; }
};

struct Scene {
    Robot robot;
    std::vector<Enki::PhysicalObject> obstacles;
    Enki::World world;

    explicit Scene(int count) : obstacles(count) { world.takeObjectOwnership = false; }
};

} // namespace

extern "C" {

// Each face is (x0, y0, x1, y1), and each post (x, y, radius).
Scene *build(const double *face, int faces, const double *post, int posts) {
    auto *scene = new Scene(faces + posts);
    auto obstacle = scene->obstacles.begin();
    for (; faces--; face += 4, ++obstacle) {
        const Enki::Point start(face[0] * MM, face[1] * MM), end(face[2] * MM, face[3] * MM);
        obstacle->setRectangular((end - start).norm(), FACE, HEIGHT, FIXED);
        obstacle->pos = (start + end) / 2;
        obstacle->angle = (end - start).angle();
    }
    for (; posts--; post += 3, ++obstacle) {
        obstacle->setCylindric(post[2] * MM, HEIGHT, FIXED);
        obstacle->pos = Enki::Point(post[0] * MM, post[1] * MM);
    }
    return scene;
}

void demolish(Scene *scene) { delete scene; }

// `state` comes in as x, y, heading and the wheels' speeds. It goes out as the new pose, the speeds that the encoders
// measured, whether anything was touched, and the eight readings.
void step(Scene *scene, double *state, double seconds, unsigned seed) {
    Robot &robot = scene->robot;
    Enki::random.setSeed(seed);
    srand(seed);
    robot.pos = Enki::Point(state[0] * MM, state[1] * MM);
    robot.angle = state[2];
    robot.leftSpeed = state[3] * MM;
    robot.rightSpeed = state[4] * MM;
    robot.touched = false;
    robot.obey(seconds);

    // Enki tries every pair of objects for a collision, so it is shown only those nearby.
    const double nearby = IN_SIGHT + std::max(std::abs(robot.leftEncoder), std::abs(robot.rightEncoder)) * seconds;
    scene->world.objects = {&robot};
    for (auto &obstacle : scene->obstacles)
        if ((obstacle.pos - robot.pos).norm() < nearby + obstacle.getRadius())
            scene->world.addObject(&obstacle);
    for (auto *sensor : robot.sensors)
        Rays::clear(*sensor);
    scene->world.step(seconds, SUBSTEPS);

    for (double value : {robot.pos.x / MM, robot.pos.y / MM, robot.angle, robot.leftEncoder / MM,
                         robot.rightEncoder / MM, double(robot.touched)})
        *state++ = value;
    for (auto *sensor : robot.sensors)
        *state++ = sensor->getValue();
}
}
