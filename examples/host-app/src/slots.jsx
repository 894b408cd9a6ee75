// The app's own views of its bread orders. For any other topic, each gives the default, which is `children`.
import { toJson } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";

const SHOPS = ["market", "station", "pier"];

function Result({ fire, children }) {
  const order = fire.topic === "jobs" && fire.result && toJson(ValueSchema, fire.result);
  if (!Number.isInteger(order?.loaves)) return children;
  return (
    <div className="card">
      <h3>{order.ordered ? "Ordered" : "Would order"}</h3>
      <p>{`${order.loaves} loaves for the ${order.shop}`}</p>
    </div>
  );
}

function PayloadEditor({ topic, value, onChange, children }) {
  if (topic !== "" && topic !== "jobs") return children;
  const payloadFor = (shop) => JSON.stringify({ shop });
  return (
    <div className="card">
      <div className="row">
        {SHOPS.map((shop) => (
          <button
            key={shop}
            type="button"
            className="button"
            aria-pressed={value.replace(/\s/g, "") === payloadFor(shop)}
            onClick={() => onChange(payloadFor(shop))}
          >
            {shop}
          </button>
        ))}
      </div>
      {children}
    </div>
  );
}

export const slots = { Result, PayloadEditor };
