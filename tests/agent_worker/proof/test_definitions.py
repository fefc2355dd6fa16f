import pytest

from agent_worker.proof.definitions import Definitions

PYTHON = '''\
class TestSum:
    @mark.parametrize(
        "n", [CASES]
    )
    def test_one(self, n):
        text = """
FLUSH
"""
        assert BODY

    # REMARK
    def test_one_more(self):
        assert NEIGHBOUR
'''
SCRIPT = """\
describe('sum', () => {
  it('doesn\\'t round', () => {
    expect(BODY).toBe(1)
  })
  it("round", () => NEIGHBOUR)
})
"""
GO = "func TestSum(t *testing.T) {\n\tBODY\n}\n\nfunc TestSumMore(t *testing.T) {\n\tNEIGHBOUR\n}\n"
JAVA = """\
class SumTest {
    @Test
    public void adds()
    {
        BODY;
    }
    @Test void other() { NEIGHBOUR; }
}
"""


@pytest.mark.parametrize(
    ("source", "test_id", "own"),
    [
        (PYTHON, "::TestSum::test_one[1]", {"CASES", "FLUSH", "BODY"}),
        (SCRIPT, "::sum > doesn't round", {"BODY"}),
        (GO, "shop/sum::TestSum/negative", {"BODY"}),
        (JAVA, "shop.SumTest::adds", {"BODY"}),
    ],
)
def test_a_tests_text_is_its_own_and_not_its_neighbours(source, test_id, own):
    before = Definitions(source).texts_of(test_id)
    words = ("CASES", "FLUSH", "BODY", "REMARK", "NEIGHBOUR")
    after = {word: Definitions(source.replace(word, "x")).texts_of(test_id) for word in words}
    assert {word for word in words if after[word] != before} == own
